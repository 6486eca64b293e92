"""Progress callbacks, and progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Receives a stage's name and its completed fraction, or None if that is unknown.
ProgressCallback = Callable[[str, float | None], None]

# Called when a kernel is not in the cache and is about to be compiled.
compile_callbacks: list[Callable[[], None]] = []


def ignore_progress(stage: str, fraction: float | None) -> None:
    """The default `ProgressCallback`."""


@contextmanager
def open_progress(progress: bool | ProgressCallback) -> Iterator[ProgressCallback]:
    """Convert a `progress` argument to a callback. True displays one bar per stage."""
    if callable(progress) or not progress:
        yield progress or ignore_progress
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    task_ids: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def update_bars(stage: str, fraction: float | None) -> None:
            if stage not in task_ids:
                for finished_id in task_ids.values():
                    bars.update(finished_id, total=1, completed=1)
                task_ids[stage] = bars.add_task(stage, total=None)
            if fraction is not None:
                bars.update(task_ids[stage], total=1, completed=fraction)

        yield update_bars
