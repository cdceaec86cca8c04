"""A progress bar on a terminal, and a few plain lines anywhere else."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from federated.progress import Progress
from federated.text import printable_lines


class _Notices(logging.Handler):
    """Such as whom the study is waiting for. They are printed above the bar."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable_lines(record.getMessage()), markup=False, emoji=False, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    log, notices = logging.getLogger("federated"), _Notices(console)
    log.addHandler(notices)
    try:
        with _bar(console) if console.is_terminal else nullcontext(_lines(console)) as progress:
            yield progress
    finally:
        log.removeHandler(notices)


@contextmanager
def _bar(console: Console) -> Iterator[Progress]:
    """Of the stage in hand."""
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:
        task = display.add_task("", visible=False)

        def update(stage: str, done: int, total: int) -> None:
            if done == 0:
                display.reset(task, visible=True)
            display.update(task, description=stage, completed=done, total=total)

        yield update


def _lines(console: Console) -> Progress:
    def update(stage: str, done: int, total: int) -> None:
        if done == 0:
            console.print(stage, soft_wrap=True)
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            console.print(f"  {done:,} of {total:,}")

    return update
