"""A search in a new process imports only what it needs."""

import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

# numba itself imports yaml, and the top level of scipy.
FORBIDDEN_MODULES = """
    dask faiss onnxruntime ot pandas rapidfuzz regex rich scipy.linalg scipy.sparse sklearn
    simindex.analytics simindex.evaluate simindex.join simindex.measures simindex.servers
    simindex.cli.building simindex.cli.checking simindex.cli.updating simindex.cli.words
    simindex.indexing.builder simindex.indexing.sync simindex.indexing.transaction
    simindex.search.wmd simindex.sources.formats* simindex.sources.reader
    simindex.spelling.candidates simindex.spelling.decoder simindex.spelling.dictionaries
""".split()  # noqa: SIM905

SCRIPT = """
import atexit, sys
from simindex.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main(sys.argv[1:])
"""


def test_a_search_without_a_typo_imports_no_forbidden_module(make_index):
    index = make_index(["the printer is offline again", "reset my password please"] * 20)
    assert index.search("printer offline")  # Compiling a kernel would import scipy.linalg.
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, "search", index.path, "printer offline"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = result.stderr.split()
    assert "the printer is offline again" in result.stdout
    assert "simindex.search.searcher" in modules
    assert [
        name for name in modules if any(fnmatch(name, item) for item in FORBIDDEN_MODULES)
    ] == []
