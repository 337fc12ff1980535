"""Streaming drift monitor for credit-risk models."""

from typing import TYPE_CHECKING, Any

from streamdrift.errors import InputError

if TYPE_CHECKING:
    from streamdrift.library import Baseline, Comparison, build_baseline, compare, load_baseline

__all__ = ["Baseline", "Comparison", "InputError", "build_baseline", "compare", "load_baseline"]


def __getattr__(name: str) -> Any:
    """The library is loaded on first use, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamdrift import library

    return getattr(library, name)


def __dir__() -> list[str]:
    return __all__
