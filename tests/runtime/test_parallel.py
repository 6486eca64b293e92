import threading
from itertools import count

import numpy  # noqa: F401  # Loads a BLAS library.
import pytest
from threadpoolctl import ThreadpoolController

from simindex.runtime.parallel import limit_blas_threads, map_in_batches, map_in_threads


@pytest.mark.parametrize("item_count", [0, 1, 16, 17, 200])
def test_batches_preserve_order_and_a_single_batch_uses_the_calling_thread(item_count):
    def tag_with_thread(items):
        return [(item, threading.current_thread()) for item in items]

    results = map_in_batches(tag_with_thread, list(range(item_count)), 3, 16)
    assert [item for item, _ in results] == list(range(item_count))
    used_pool = any(thread is not threading.current_thread() for _, thread in results)
    assert used_pool == (item_count > 16)


def test_read_ahead_is_bounded():
    items = count()
    results = map_in_threads(str, items, 3)
    assert [next(results), next(results)] == ["0", "1"]
    results.close()
    assert next(items) == 5


def test_overlapping_contexts_restore_the_blas_limits():
    blas = ThreadpoolController().select(user_api="blas")
    libraries = blas.select(threading_layer="pthreads").lib_controllers
    if not libraries:
        pytest.skip("no BLAS library has a process-wide limit")
    entered, may_exit = threading.Event(), threading.Event()

    def hold_context():
        with limit_blas_threads():
            entered.set()
            may_exit.wait()

    def get_limits():
        return {library.num_threads for library in libraries}

    with blas.limit(limits=3):
        thread = threading.Thread(target=hold_context, daemon=True)
        with limit_blas_threads():
            thread.start()
            entered.wait()
        assert get_limits() == {1}
        may_exit.set()
        thread.join()
        assert get_limits() == {3}
