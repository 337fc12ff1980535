"""The entry point."""

import signal
import sys
from importlib.metadata import version as installed_version
from io import TextIOWrapper
from typing import Annotated

import typer

from streamdrift.cli import files, monitoring, reviews
from streamdrift.errors import StreamdriftError, printable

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
    reviews.compare,
    reviews.replay,
    reviews.report,
):
    app.command()(command)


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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the same way out as Ctrl-C
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit its encoding
    try:
        app(prog_name="streamdrift")
    except StreamdriftError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
