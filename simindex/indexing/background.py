"""Runs the jobs that encode datasets, and writes their results in a deterministic order."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from simindex.runtime.allocator import release_memory
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.runtime.resources import Resources
from simindex.storage.checksums import Datasets

# The measured peak memory of all jobs together, per distinct word.
_PEAK_BYTES_PER_WORD = 4000


class JobRunner:
    """Runs each job immediately on the calling thread, and passes datasets to `write_datasets`."""

    def __init__(self, write_datasets: Callable[[Datasets], None]) -> None:
        self._write_datasets = write_datasets

    def submit[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Jobs start in submission order, so one may wait for the result of an earlier one."""
        future: Future[Result] = Future()
        future.set_result(job(*arguments))
        return future

    def write(self, datasets: Datasets | Future[Any]) -> None:
        """Write `datasets`, or the result of a job, after all earlier writes."""
        self._write_datasets(datasets.result() if isinstance(datasets, Future) else datasets)

    def write_with_backpressure(self, datasets: Datasets) -> None:
        """Wait for earlier writes first, so that a slow disk does not accumulate large datasets."""
        self.wait_for_writes()
        self.write(datasets)

    def wait_for_writes(self) -> None:
        """Block until all datasets are written, and raise the first error."""

    def shutdown(self) -> None:
        """Cancel the queued jobs, and wait for the running ones."""


class _LowMemoryJobRunner(JobRunner):
    """Returns freed memory to the operating system after each step."""

    def submit[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future = super().submit(job, *arguments)
        release_memory()
        return future

    def write(self, datasets: Datasets | Future[Any]) -> None:
        self.submit(super().write, datasets)


class _ThreadedJobRunner(JobRunner):
    """Overlaps jobs and writes with the calling thread's work."""

    def __init__(self, write_datasets: Callable[[Datasets], None]) -> None:
        super().__init__(write_datasets)
        self._job_executor, self._write_executor = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self._pending_writes: list[Future[None]] = []

    def submit[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._job_executor.submit(job, *arguments)

    def write(self, datasets: Datasets | Future[Any]) -> None:
        self._pending_writes.append(self._write_executor.submit(super().write, datasets))

    def wait_for_writes(self) -> None:
        while self._pending_writes:
            self._pending_writes.pop(0).result()

    def shutdown(self) -> None:
        for executor in (self._job_executor, self._write_executor):
            executor.shutdown(cancel_futures=True)


@interrupt_safe_contextmanager
def open_job_runner(
    write_datasets: Callable[[Datasets], None], resources: Resources, word_count: int
) -> Iterator[JobRunner]:
    """Jobs overlap if memory suffices for `word_count` distinct words. The output is the same."""
    can_overlap = (
        resources.threads > 1
        and not resources.is_memory_constrained
        and resources.budget > _PEAK_BYTES_PER_WORD * word_count
    )
    runner = (_ThreadedJobRunner if can_overlap else _LowMemoryJobRunner)(write_datasets)
    try:
        yield runner
        runner.wait_for_writes()
    except BaseException:
        resources.cancel_event.set()
        raise
    finally:
        runner.shutdown()
