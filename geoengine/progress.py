"""Progress bars for long jobs, drawn on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    label: str, *, total: float | None = None, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by the given amount.

    With no `total` the bar pulses. Where standard error is no terminal, only the finished bar
    is printed. With `show` false nothing is drawn or imported.
    """
    if not show:
        yield lambda _amount: None
        return

    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description:<28}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        refresh_per_second=4,
    ) as bars:
        task = bars.add_task(label, total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        except BaseException:  # leave the error as the only line
            bars.live.transient = True
            bars.console.quiet = not bars.console.is_terminal
            raise
        bars.update(task, total=total or 1, completed=total or 1)
