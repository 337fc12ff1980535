"""Show a progress bar, if standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamdrift.errors import printable


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Give a callback that takes the name of a task and the share of it that is done."""
    if not sys.stderr.isatty():
        yield lambda task, share: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task_id = bar.add_task("Starting", total=1.001)  # at its total, the clock would stop
        yield lambda task, share: bar.update(task_id, description=printable(task), completed=share)
