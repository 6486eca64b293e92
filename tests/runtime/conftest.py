import pytest

from simindex.runtime import stock_compiler
from simindex.runtime.kernels import kernel


@pytest.fixture
def uncached_kernel(tmp_path, monkeypatch):
    """The `kernel` decorator with an empty cache, so that the first call compiles."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(stock_compiler, "_prepare_cache_directory", lambda: tmp_path)
    return kernel
