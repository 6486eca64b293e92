"""The kernel cache of each compilation backend."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numba
import pytest

import simindex
from simindex.runtime import cache_files, cpu_levels
from simindex.runtime.numba_settings import use_custom_pipeline

SOURCES = {
    "constants": "STEP = 1",
    "leaf": "@subkernel\ndef leaf(value): return value + 10\ndef unused(): return 7",
    "middle": (
        "from .leaf import leaf\nfrom .constants import STEP\n"
        "def middle(value): ...\n"
        "@overload(middle)\ndef _middle(value): return lambda value: leaf(value) + STEP + 100"
    ),
    "top": "from . import middle\n@kernel\ndef top(value): return middle.middle(value)",
}
HEADER = "from numba.extending import overload\nfrom simindex.runtime.kernels import *\n"
PACKAGE_NUMBERS = count()

custom_pipeline_only = pytest.mark.skipif(
    not use_custom_pipeline(), reason="the stock pipeline uses numba's cache"
)


class Package:
    """A generated package with one kernel, `top`."""

    def __init__(self, parent_directory):
        self.name = f"kernels{next(PACKAGE_NUMBERS)}"
        self.directory = parent_directory / self.name
        self.directory.mkdir()
        for module, source in SOURCES.items():
            (self.directory / f"{module}.py").write_text(HEADER + source)

    def edit_module(self, module, old, new):
        path = self.directory / f"{module}.py"
        path.write_text(path.read_text().replace(old, new))

    def run_kernel(self):
        """Reimport the package. Return the kernel's result, and whether it was a cache hit."""
        for name in [name for name in sys.modules if name.split(".")[0] == self.name]:
            del sys.modules[name]
        importlib.invalidate_caches()
        top = importlib.import_module(f"{self.name}.top").top
        return top(0), bool(top.stats.cache_hits)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "user")
    monkeypatch.setattr(cache_files, "write_errors", [])
    return tmp_path / "cache" / "simindex"


@pytest.fixture
def package(tmp_path, monkeypatch, cache_directory):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Package(tmp_path)


@custom_pipeline_only
def test_only_a_change_in_a_callee_or_constant_invalidates(package):
    assert package.run_kernel() == (111, False)
    package.edit_module("leaf", "7", "8")
    package.edit_module("leaf", "@sub", "# A comment.\n@sub")
    assert package.run_kernel() == (111, True)
    for module, old, new, expected in [
        ("leaf", "10", "20", 121),
        ("middle", "100", "300", 321),
        ("constants", "1", "2", 322),
    ]:
        package.edit_module(module, old, new)
        assert package.run_kernel() == (expected, False)


@custom_pipeline_only
def test_checkouts_share_entries_without_overwriting_each_other(package, tmp_path, monkeypatch):
    assert package.run_kernel() == (111, False)
    package.directory = shutil.copytree(package.directory, tmp_path / "other" / package.name)
    with monkeypatch.context() as other_checkout:
        other_checkout.syspath_prepend(tmp_path / "other")
        assert package.run_kernel() == (111, True)
        package.edit_module("leaf", "10", "20")
        assert package.run_kernel() == (121, False)
    assert package.run_kernel() == (111, True)


@custom_pipeline_only
def test_code_generation_settings_are_part_of_the_key(package, monkeypatch):
    package.run_kernel()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 99)
    assert package.run_kernel() == (111, True)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", int(not numba.config.BOUNDSCHECK))
    assert package.run_kernel() == (111, False)


@custom_pipeline_only
def test_a_corrupt_entry_is_a_miss_and_is_rewritten(package, cache_directory):
    package.run_kernel()
    [path] = cache_directory.iterdir()
    content = path.read_bytes()
    middle = len(content) // 2
    for corrupt in b"", content[:middle], content[:middle] + b"\xa5" * 64 + content[middle + 64 :]:
        path.write_bytes(corrupt)
        assert package.run_kernel() == (111, False)
    assert package.run_kernel() == (111, True)


@custom_pipeline_only
def test_an_unwritable_cache_is_harmless_and_still_read(package, cache_directory, monkeypatch):
    def fail_write(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail_write)
        assert package.run_kernel() == (111, False)
    assert not list(cache_directory.iterdir())
    package.run_kernel()
    monkeypatch.setattr(Path, "write_bytes", fail_write)
    cache_directory.chmod(0o555)
    assert package.run_kernel() == (111, True)


@custom_pipeline_only
def test_an_unwritable_cache_is_reported_once(package, cache_directory, monkeypatch, caplog):
    def fail_write(path, content):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(cache_files, "replace_file", fail_write)
    assert [package.run_kernel(), package.run_kernel()] == [(111, False)] * 2
    [message] = caplog.messages
    assert f"{cache_directory} (Read-only file system)" in message


@custom_pipeline_only
def test_the_user_cache_directory_is_the_fallback(package, cache_directory):
    cache_directory.parent.touch()
    assert [package.run_kernel(), package.run_kernel()] == [(111, False), (111, True)]


@custom_pipeline_only
def test_a_cache_hit_does_not_import_the_compilers_libraries(package):
    source = "import numpy as np\n@kernel\ndef top(n): return np.ones(3)[hash(b'a'[0] + n) % 3]"
    (package.directory / "top.py").write_text(HEADER + source)
    assert package.run_kernel() == (1, False)
    code = (
        f"import sys; sys.path.append({str(package.directory.parent)!r})\n"
        f"from {package.name}.top import top\n"
        "print(top(0), len(top.stats.cache_hits), 'numba.np.linalg' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["1.0", "1", "False"]


@custom_pipeline_only
def test_code_for_a_portable_cpu_is_used_by_default(package, cache_directory):
    package.edit_module("constants", "1", "2")
    code = (
        f"import sys; sys.path.append({str(package.directory.parent)!r})\n"
        "from simindex.warmup import tasks\n"
        "tasks.select_cpu('generic')\n"
        "from numba import int64\n"
        f"tasks.compile_signature(tasks.KernelSignature('{package.name}.top', 'top', (int64,)))"
    )
    subprocess.check_call([sys.executable, "-c", code])
    assert package.run_kernel() == (112, True)
    assert len(list(cache_directory.iterdir())) == 1


@pytest.mark.parametrize(
    ("missing", "expected"),
    [("", 4), ("avx512vl", 3), ("fma", 2), ("popcnt", 1)],
)
def test_a_cpu_level_requires_all_features_of_it_and_of_lower_ones(monkeypatch, missing, expected):
    names = " ".join(cpu_levels._ADDED_FEATURES.values()).split()
    features = {name: name != missing for name in names}
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: features)
    assert cpu_levels.list_supported_levels.__wrapped__() == cpu_levels.CPU_LEVELS[:expected][::-1]


def test_least_recently_used_entries_are_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(cache_files, "MAX_CACHE_BYTES", 25)
    access_and_modification_times = {
        "stock-1/module/stale": (1, 1),
        "stale": (2, 2),
        "recently-written": (3, 3),
        "recently-read": (4, 0),
        "../not-ours": (0, 0),
    }
    for name, times in access_and_modification_times.items():
        (path := cache_directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(10))
        os.utime(path, times)
    cache_files.replace_file(next(cache_files.get_cache_paths("new")), b"content")
    remaining = {path.name for path in cache_directory.parent.rglob("*")}
    assert remaining == {"simindex", "new", "recently-read", "recently-written", "not-ours"}


UNTESTED_VERSION_SCRIPT = """
import sys, numba
numba.__version__ = "9.0.0"
from simindex.top import top
private_modules = {"simindex.runtime.compiler", "simindex.runtime.kernel_cache"}
print(top(0), len(top.stats.cache_hits), *private_modules & sys.modules.keys())
print(numba.config.CACHE_DIR)
"""


def test_an_untested_numba_uses_the_stock_pipeline_and_cache(package, cache_directory, tmp_path):
    def run_script():
        command = [sys.executable, "-B", "-c", UNTESTED_VERSION_SCRIPT]
        *output, numba_cache_directory = subprocess.check_output(command, cwd=tmp_path).split()
        assert os.fsdecode(numba_cache_directory) == str(cache_directory.parent)
        return list(map(int, output))

    # The stock cache is keyed by this package's sources, so the kernel goes into a partial copy.
    package.directory = package.directory.rename(tmp_path / "simindex")
    source_directory = Path(simindex.__file__).parent
    shutil.copytree(source_directory / "runtime", package.directory / "runtime")
    shutil.copy(source_directory / "errors.py", package.directory)
    (package.directory / "__init__.py").touch()
    assert [run_script(), run_script()] == [[111, 0], [111, 1]]
    package.edit_module("leaf", "10", "20")
    assert run_script() == [121, 0]
