"""`simindex warmup`, and the completeness of its workload."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import simindex
from simindex.cli import main
from simindex.runtime import cache_files
from simindex.warmup import tasks, workload

PACKAGE = Path(simindex.__file__).parent

# Earlier tests have loaded kernels into the test process, so this runs in a new one.
SCRIPT = """
import json, sys
from pathlib import Path
import simindex
from simindex.runtime.kernels import dispatchers
from simindex.warmup import tasks, workload

def count_signatures():
    return {dispatcher.__name__: len(dispatcher.signatures) for dispatcher in dispatchers}

for job in workload.JOBS:
    signatures = tasks.run_job(job, Path(sys.argv[1], job.__name__))
counts = count_signatures()

index = simindex.build(Path(sys.argv[1], "manual.h5"), simindex.read(sys.argv[2]))
for mode in "hybrid", "keyword", "vector":
    index.search("damaged jornal", mode=mode, rerank="wmd")[0].snippet()
index.most_similar("index")
index.correct("Reset my pasword")
with index.writer() as writer:
    writer.upsert(["The scanner jams"])
index.search("scaner", per_document=True)
added = [name for name, count in count_signatures().items() if count > counts.get(name, 0)]
print(json.dumps({"reached": [signature[:2] for signature in signatures], "added": added}))
"""


def iter_declared_kernels():
    for path in PACKAGE.rglob("*.py"):
        module_name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
            if {"kernel", "gil_kernel"}.intersection(decorators):
                yield module_name, node.name


@pytest.fixture(scope="module")
def coverage(tmp_path_factory):
    arguments = tmp_path_factory.mktemp("warmup"), PACKAGE.parent / "docs" / "updates.md"
    command = [sys.executable, "-c", SCRIPT, *arguments]
    return json.loads(subprocess.check_output(command, cwd=PACKAGE.parent))


def test_the_workload_reaches_every_kernel(coverage):
    """If this fails, add a call that uses the new kernel to simindex/warmup/workload.py."""
    assert set(map(tuple, coverage["reached"])) == set(iter_declared_kernels())


def test_a_real_document_needs_no_other_signature(coverage):
    assert coverage["added"] == []


def test_the_command_collects_the_kernels_of_its_workers(monkeypatch):
    monkeypatch.setattr(workload, "JOBS", [workload.run_ordinal_kernels])
    arguments = ["warmup", "--cpu", "generic", "--language", "zh", "--threads", "1", "--json"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    summary = json.loads(result.stdout)
    assert (summary["kernels"], summary["cpus"]) == (10, ["host", "generic"])
    assert Path(summary["cache"]).is_dir()


def test_an_unwritable_cache_is_an_error(tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    monkeypatch.setattr(cache_files, "get_cache_paths", lambda name: iter([file / name]))
    monkeypatch.setattr(cache_files, "write_errors", [])
    result = CliRunner().invoke(main, ["warmup"])
    assert (result.exit_code, "set NUMBA_CACHE_DIR" in result.stderr) == (1, True)
    with pytest.raises(simindex.SimIndexError, match="cannot write the cache"):
        tasks.run_job(lambda _: cache_files.write_entry("entry", b""), tmp_path / "job")
