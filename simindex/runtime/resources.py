"""The resources of a build: threads or a Dask cluster, and a memory budget."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

from simindex.errors import InputError
from simindex.runtime.machine import get_available_memory
from simindex.runtime.parallel import map_in_threads, resolve_thread_count
from simindex.runtime.progress import ProgressCallback, ignore_progress

_MEGABYTE = 10**6
# The resident size of Python with numpy, scipy, numba and FAISS loaded.
_BASELINE_BYTES = 350 * _MEGABYTE
MIN_MEMORY_LIMIT = 2 * _BASELINE_BYTES
# Upper bounds on what a build retains per distinct word, and per document or passage.
_BYTES_PER_WORD = 400
_BYTES_PER_TEXT = 32
# Per component of the word vectors, including the float32 copies that training makes.
_BYTES_PER_VECTOR_COMPONENT = 18
# Each thread processes a shard of its own, so a small budget reduces the thread count.
_MIN_BYTES_PER_THREAD = 100 * _MEGABYTE
# The budget at which build stages can overlap: for training, and per thread that runs beside it.
_TRAINING_BYTES = 2000 * _MEGABYTE
_BACKGROUND_BYTES_PER_THREAD = 500 * _MEGABYTE
# Shards in flight use at most a third of the budget; the rest holds their accumulated results.
_SHARD_BUDGET_DIVISOR = 3

_SIZE_PATTERN = re.compile(r"(?i)\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*")


def _parse_memory_limit(memory_limit: int | str | None) -> int:
    """Return the limit in bytes. The default is half of the available memory."""
    if memory_limit is None:
        return max(MIN_MEMORY_LIMIT, get_available_memory() // 2)
    if not (match := _SIZE_PATTERN.fullmatch(str(memory_limit))):
        raise InputError(
            f'memory_limit must be a size such as "2GB" or "900MiB", not {memory_limit!r}'
        )
    number, prefix, binary_marker = match.groups()
    exponent = " kmgt".index((prefix or " ").lower())
    return int(float(number) * (1024 if binary_marker else 1000) ** exponent)


class Resources:
    """Threads, memory and progress reporting. They determine shard sizes, but never a result."""

    def __init__(
        self,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        client: Any = None,
        report: ProgressCallback = ignore_progress,
    ) -> None:
        self.limit = _parse_memory_limit(memory_limit)
        if self.limit < MIN_MEMORY_LIMIT:
            raise InputError(
                f"memory_limit {memory_limit!r} is too small; "
                f"allow at least {MIN_MEMORY_LIMIT // _MEGABYTE}MB"
            )
        self.budget = self.limit - _BASELINE_BYTES
        self.threads = min(resolve_thread_count(threads), self.budget // _MIN_BYTES_PER_THREAD)
        # If true, build stages run sequentially, and freed memory is returned to the system.
        self.is_memory_constrained = (
            self.budget < _TRAINING_BYTES + self.threads * _BACKGROUND_BYTES_PER_THREAD
        )
        self.report = report
        self.cancel_event = threading.Event()  # Set to stop the jobs on other threads.
        self._cluster = None
        if client is not None:
            from simindex.runtime.dask_cluster import DaskCluster

            self._cluster = DaskCluster(client)

    def copy_single_threaded(self) -> Resources:
        resources = copy(self)
        resources.threads = 1
        return resources

    def map[Item, Result](
        self, function: Callable[[Item], Result], shards: Iterable[Item]
    ) -> Iterator[Result]:
        """Apply a picklable function to each shard, on the cluster if there is one."""
        if self._cluster:
            return self._cluster.map(function, shards)
        return map_in_threads(function, shards, self.threads)

    def get_shard_size(self, item_bytes: int, max_size: int) -> int:
        """Return the items per shard, given that processing an item takes `item_bytes`."""
        shard_bytes = self.budget // _SHARD_BUDGET_DIVISOR // (self.threads + 1)
        return max(1, min(max_size, shard_bytes // item_bytes))

    def check_passage_size(self, size: int, expansion_factor: int) -> None:
        """Reject an unsplittable text of `size` bytes if processing it would exceed the budget."""
        if (required_bytes := size * expansion_factor) > self.budget:
            raise self._make_limit_error(
                required_bytes,
                subject=f"a passage of {size // _MEGABYTE}MB",
                remedy='use split="sentence" or "paragraph", or ',
            )

    def check_memory(self, word_count: int, text_count: int, vector_components: int = 0) -> None:
        """Raise InputError if the data that must stay in memory exceeds the budget."""
        required_bytes = (
            word_count * _BYTES_PER_WORD
            + text_count * _BYTES_PER_TEXT
            + vector_components * _BYTES_PER_VECTOR_COMPONENT
        )
        if required_bytes > self.budget:
            raise self._make_limit_error(
                required_bytes,
                subject=f"{word_count:,} distinct words in {text_count:,} texts",
                remedy="lower max_words or dim, or " if vector_components else "",
            )

    def _make_limit_error(self, required_bytes: int, subject: str, remedy: str) -> InputError:
        return InputError(
            f"a memory_limit of {self.limit // _MEGABYTE}MB is too small for {subject}; "
            f"{remedy}allow at least {(required_bytes + _BASELINE_BYTES) // _MEGABYTE + 1}MB"
        )
