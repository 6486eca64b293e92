"""Imports point one way, and each heavy library has one importer."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import simindex

PACKAGE = Path(__file__).parent.parent / "simindex"
# Each layer may import from itself and from those listed before it.
LAYERS = [
    "errors line_maps result_lists results tabular settings snippets",
    "runtime",
    "analysis",
    "sources",
    "measures",
    "storage",
    "ann",
    "embeddings",
    "codecs",
    "spelling",
    "search",
    "analytics",
    "indexing",
    "index",
    "api join",
    "__init__",
    "evaluate plot warmup langchain presentation",
    "servers",
    "cli __main__",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


TREES = {
    get_module_name(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}


def iter_imports():
    """Yield (importer, imported module) for every import, also those inside functions."""
    for importer, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from ((importer, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{importer} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    yield importer, submodule if submodule in TREES else node.module


IMPORTS = list(iter_imports())
INTERNAL_IMPORTS = [(importer, imported) for importer, imported in IMPORTS if imported in TREES]


def get_layer(module_name):
    return DEPTH[[*module_name.split("."), "__init__"][1]]


def test_a_module_imports_only_from_its_own_layer_and_lower_ones():
    assert [pair for pair in INTERNAL_IMPORTS if get_layer(pair[1]) > get_layer(pair[0])] == []


def test_no_modules_import_each_other():
    sorter = graphlib.TopologicalSorter()
    for importer, imported in INTERNAL_IMPORTS:
        sorter.add(importer, imported)
    assert len(list(sorter.static_order())) > len(LAYERS)  # A cycle raises CycleError.


@pytest.mark.parametrize(
    ("libraries", "owner"),
    [("h5py", "storage"), ("faiss", "ann"), ("dask distributed", "runtime.dask_cluster")],
)
def test_a_heavy_library_is_imported_by_one_package(libraries, owner):
    prefix = f"simindex.{owner}"
    importers = [importer for importer, name in IMPORTS if name.split(".")[0] in libraries.split()]
    assert {importer[: len(prefix)] for importer in importers} == {prefix}


def test_each_group_of_datasets_is_named_by_one_module(make_index):
    index = make_index([{"text": "the printer is offline", "title": "Printer"}] * 9)
    with index.writer() as writer:
        writer.delete(["0"])
    owners = {group: set() for group in index.info["bytes_by_part"]}
    for module_name, tree in TREES.items():
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        for text in (value for value in constants if isinstance(value, str)):
            if (match := re.fullmatch(r"(\w+)/[\w/]*", text)) and match[1] in owners:
                owners[match[1]].add(module_name)
    # The migration has the names of format 1, and origins are a part of the stored fields.
    exempt = {"simindex.indexing.migration", "simindex.codecs.origins"}
    assert {group: names for group, names in owners.items() if len(names - exempt) > 1} == {}
    assert sum(map(bool, owners.values())) > 8


def test_importing_the_package_is_light_and_silent():
    heavy = {"numba", "scipy", "faiss", "sklearn", "ot", "nltk"}
    code = f"import sys, simindex; sys.exit(' '.join({heavy} & sys.modules.keys()) or 0)"
    result = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_tools_can_read_the_signature_of_every_public_call():
    """An annotation that names what is imported only for type checkers would raise NameError."""
    from simindex import measures

    public = [getattr(module, name) for module in (simindex, measures) for name in module.__all__]
    public += [
        getattr(owner, name)
        for owner in public
        if inspect.isclass(owner)
        for name in dir(owner)
        if name[0] != "_"
    ]
    functions = [member.fget if isinstance(member, property) else member for member in public]
    assert (
        len([inspect.signature(member) for member in functions if inspect.isfunction(member)]) > 50
    )
