"""Write a file that the user asked for."""

from pathlib import Path

from streamdrift.errors import InputError


def save(text: str, path: Path) -> None:
    """Write the file whole or not at all, so that a failure leaves any earlier one as it was."""
    partial = path.parent / f".{path.name}.partial"
    try:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
