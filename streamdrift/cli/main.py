"""The entry point."""

import signal
import sys
import threading
from importlib.metadata import version as installed_version
from io import TextIOWrapper
from typing import Annotated

import typer

from streamdrift.cli import files, monitoring, reports
from streamdrift.cli.options import StrictCommand
from streamdrift.errors import StreamdriftError, explained, printable, stack_of

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    monitoring.demo,
    files.baseline,
    monitoring.check,
    monitoring.run,
    monitoring.rules,
    files.produce,
    reports.compare,
    reports.replay,
    reports.report,
):
    app.command(cls=StrictCommand)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"streamdrift {installed_version('streamdrift')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Streaming drift monitor for credit-risk models."""


def _print_unexpected(error: BaseException) -> None:
    """Print the stack without the error's text, which Python would show and which may be data."""
    print(printable(f"{stack_of(error)}\nError: {explained(error)}"), file=sys.stderr)


def _thread_died(death: threading.ExceptHookArgs) -> None:
    if death.exc_value is not None and not isinstance(death.exc_value, SystemExit):
        _print_unexpected(death.exc_value)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the same way out as Ctrl-C
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit its encoding
    threading.excepthook = _thread_died
    try:
        app(prog_name="streamdrift")
    except StreamdriftError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception as error:
        _print_unexpected(error)
        sys.exit(1)
