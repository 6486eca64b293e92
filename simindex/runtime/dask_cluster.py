"""Shard processing on a Dask cluster. No other module imports Dask."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import numpy as np

from simindex.errors import InputTypeError, MissingExtraError, StorageError

try:
    import dask
    import distributed
except ImportError as cause:
    raise MissingExtraError.for_extra("dask", "building on a cluster") from cause

# Long enough for a worker that has just been started to register.
_WORKER_TIMEOUT_SECONDS = 10


@contextmanager
def connect_client(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(
            address, timeout=_WORKER_TIMEOUT_SECONDS / 2, set_as_default=False
        )
    except (OSError, ValueError) as cause:
        raise StorageError(f"cannot reach the Dask scheduler at {address}: {cause}") from cause
    with client:
        yield client


class _Payload:
    """A pickled value that Dask neither traverses nor hashes, with zero-copy array buffers."""

    def __init__(self, value: object) -> None:
        buffers: list[Any] = []
        stream = pickle.dumps(value, 5, buffer_callback=lambda buffer: buffers.append(buffer.raw()))
        self._frames = [np.frombuffer(frame, np.uint8) for frame in (stream, *buffers)]
        self._token = uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def load_value(self) -> Any:
        # Received buffers may be unaligned, for which numba would compile another signature.
        stream, *buffers = self._frames
        return pickle.loads(stream.data, buffers=map(np.copy, buffers))


def _process_shard[Item, Result](function: Callable[[Item], Result], shard: _Payload) -> Result:
    return function(shard.load_value())


class DaskCluster:
    """Shards are embedded in their tasks, so the scheduler can rerun those of a lost worker."""

    def __init__(self, client: Any) -> None:
        if not isinstance(client, distributed.Client):
            raise InputTypeError(f"client must be a dask.distributed.Client, not {client!r:.80}")
        self._client = client
        self._submit_lock = threading.Lock()  # dask.config is global, and two threads submit.
        with self._translate_errors():
            self._wait_for_worker()
            self._thread_count = sum(client.nthreads().values())
            self._check_package_installed()

    def map[Item, Result](
        self, function: Callable[[Item], Result], shards: Iterable[Item]
    ) -> Iterator[Result]:
        # The function may hold all word vectors, so it is sent only once.
        function_future = self.submit_task(_Payload.load_value, _Payload(function))
        executor = _ShardExecutor(self)
        # One queued shard per thread hides the transfer latency.
        yield from executor.map(function_future, shards, buffersize=2 * self._thread_count)

    def submit_task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        config = {"distributed.admin.large-graph-warning-threshold": "1TB"}
        with self._translate_errors(), self._submit_lock, dask.config.set(config):
            return self._client.submit(function, *arguments, pure=False)

    def fetch_result(self, future: Any) -> Any:
        # Workers of a local cluster are reachable directly. Otherwise the client's setting applies.
        direct = isinstance(self._client.cluster, distributed.LocalCluster) or None
        while True:
            with self._translate_errors():
                with suppress(TimeoutError):
                    future.exception(timeout=_WORKER_TIMEOUT_SECONDS)  # Waits without fetching.
                if future.done():
                    return self._client.gather(future, direct=direct)
                self._wait_for_worker()  # The scheduler itself would wait indefinitely.

    def _check_package_installed(self) -> None:
        """Check the workers and also the scheduler, which unpickles tasks too."""

        def get_import_error() -> str:  # A local function is pickled by value.
            try:
                __import__("simindex")
            except ImportError as error:
                return str(error)
            return ""

        errors = {"scheduler": self._client.run_on_scheduler(get_import_error)}
        for address, message in self._client.run(get_import_error).items():
            errors[f"worker {address}"] = message
        for node, message in errors.items():
            if message:
                raise ImportError(f"its {node} cannot import simindex ({message}); install it")

    def _wait_for_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as cause:
            raise TimeoutError(f"it has had no worker for {_WORKER_TIMEOUT_SECONDS} s") from cause

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Report failures of Dask calls as StorageError. Reading the shards is not covered."""
        if self._client.status != "running":
            raise StorageError("the Dask client is not connected to a scheduler")
        try:
            yield
        except (OSError, ImportError, CancelledError, distributed.KilledWorker) as cause:
            raise StorageError(f"the Dask cluster failed: {cause}") from cause


class _ShardExecutor(Executor):
    """Adapts the cluster to `Executor.map`, which orders the results and bounds the queue."""

    def __init__(self, cluster: DaskCluster) -> None:
        self._cluster = cluster

    def submit(self, function_future: Any, shard: object) -> Any:  # type: ignore[override]
        future = self._cluster.submit_task(_process_shard, function_future, _Payload(shard))
        return _ShardFuture(self._cluster, future)


class _ShardFuture:
    def __init__(self, cluster: DaskCluster, future: Any) -> None:
        self._cluster, self._future = cluster, future

    def result(self, timeout: None = None) -> Any:
        return self._cluster.fetch_result(self._future)

    def cancel(self) -> None:
        self._future.release()
