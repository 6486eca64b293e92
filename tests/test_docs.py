import asyncio
import doctest
import inspect
import re
import shlex
import shutil
import socket
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

import simindex
from simindex import measures
from simindex.cli import main
from simindex.errors import MissingFileError
from tools.generate_reference import render_pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES, RECIPE_FILES = (ROOT / "docs/recipes.md").read_text("utf-8").split("\n## Sample files")
PUBLIC = {name: getattr(simindex, name) for name in simindex.__all__}
# Everything that a user calls or reads: functions, and the members that the package's classes add.
CALLS = {
    name: PUBLIC[name] for name in ("build", "open", "read", "join_tables", "Document", "Encoder")
}
CALLS |= {
    f"{owner}.{name}": member
    for owner in ("Index", "Writer", "Hit", "Hits", "Snippet")
    for name, member in inspect.getmembers(PUBLIC[owner])
    if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
}
MEASURES = {name: getattr(measures, name) for name in measures.__all__ if name.islower()}
DOCUMENTED = {"simindex": simindex, "Index": simindex.Index, "Writer": simindex.Writer}
DOCUMENTED |= {"measures": measures} | CALLS | MEASURES


def read_python_blocks(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))


def get_parameter_names(call):
    names = () if isinstance(call, property) else inspect.signature(call).parameters
    return [name for name in names if name != "self"]


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """The file that the guide builds first."""
    with chdir(directory := tmp_path_factory.mktemp("guide")):
        exec(read_python_blocks("docs/guide.md")[0], {})
    return directory / "tickets.h5"


@pytest.fixture
def index(tickets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return simindex.open(shutil.copy(tickets, tmp_path))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/queries.md"])
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec("\n".join(read_python_blocks(page)), {})
    name, query = ("shop.h5", "lamp") if "queries" in page else ("tickets.h5", "printer")
    assert simindex.open(name).search(query)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", item).lower().replace(" ", "-") for item in headings
            ]


def test_the_python_on_the_reuse_page_runs(project_directory, capsys):
    exec("\n".join(read_python_blocks("docs/reuse.md")), {})
    assert "raise the green lever" in capsys.readouterr().out


def test_the_python_on_the_updates_page_runs(index):
    exec("\n".join(read_python_blocks("docs/updates.md")), {"index": index})
    assert index.correct("pw").text == "password"


@pytest.fixture
def one_shot_servers(monkeypatch):
    """Make `serve` and `mcp` answer one query in process, print the answer and return."""
    import uvicorn
    from mcp import Client
    from mcp.server import MCPServer
    from starlette.testclient import TestClient

    def answer_http_request(server, listeners):
        client = TestClient(server.config.app, base_url="http://search.example.com")
        print(client.get("/api/search?q=snapshot").json()["hits"][0]["path"])

    async def answer_tool_call(server):
        async with Client(server) as client:
            result = await client.call_tool("search", {"query": "snapshot"})
        assert "backups.md:" in result.content[0].text
        print(result.content[0].text)

    monkeypatch.setattr(
        "simindex.servers.web.open_listener", lambda *_: socket.create_server(("127.0.0.1", 0))
    )
    monkeypatch.setattr(uvicorn.Server, "run", answer_http_request)
    monkeypatch.setattr(MCPServer, "run", lambda server, _: asyncio.run(answer_tool_call(server)))


@pytest.mark.usefixtures("one_shot_servers")
@pytest.mark.parametrize(
    "recipe", RECIPES.split("\n## ")[1:], ids=lambda item: item.splitlines()[0]
)
def test_a_recipe_works_alone(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in re.findall(r"(?s)`(\S+)`:\n\n```\w+\n(.*?)```", RECIPE_FILES):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content, "utf-8")
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", recipe))
    assert "assert " in code
    exec(code, {})
    for line in re.findall(r"(?m)^simindex .*", recipe):
        result = CliRunner().invoke(main, shlex.split(line, True)[1:], catch_exceptions=False)
        output_option = re.search(r" -o (\S+)", line)
        output = Path(output_option[1]).read_text("utf-8") if output_option else result.stdout
        assert (result.exit_code, bool(output)) == ("status 1" in line, True), line


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_in_a_docstring_runs(name, index):
    if name in MEASURES and "folder" in get_parameter_names(MEASURES[name]):
        try:
            measures.synonyms("word")
        except MissingFileError as error:
            pytest.skip(str(error))
    names, report = {"index": index, "simindex": simindex, "measures": measures}, []
    test = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert result.attempted, "it has no example"
    assert not result.failed, "".join(report)


@pytest.mark.parametrize("calls", [CALLS, MEASURES], ids=["simindex", "measures"])
def test_a_docstring_explains_each_parameter(calls):
    explained = {
        name: re.findall(r"(?m)^    (\w+): ", inspect.getdoc(item)) for name, item in calls.items()
    }
    assert explained == {name: get_parameter_names(call) for name, call in calls.items()}


def test_help_has_every_public_name():
    generated_docstrings = [
        item
        for item, value in PUBLIC.items()
        if (value.__doc__ or f"{item}(").startswith(f"{item}(")
    ]
    assert generated_docstrings == []  # by dataclass or NamedTuple, where a docstring is missing
    members = {name.removeprefix("Index.") for name in CALLS if name.startswith("Index.")}
    assert members <= set(re.findall(r"\w+", simindex.Index.__doc__))


def test_the_reference_pages_are_up_to_date():
    stale_pages = [
        path.name for path, text in render_pages().items() if path.read_text("utf-8") != text
    ]
    assert stale_pages == [], "run: python -m tools.generate_reference"


def test_the_reference_has_every_public_name_and_parameter():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    sections = dict(re.findall(r"(?ms)^#+ (\S+)\n(.*?)(?=^#)", page))
    assert set(PUBLIC) - set(re.findall(r"(?m)(?:^#+ |^\| `)(\w+)", page)) == set()
    for qualified_name, call in CALLS.items():
        name = qualified_name.removeprefix("Index.")
        if expected := get_parameter_names(call):
            assert re.findall(r"(?m)^- `(\w+)`: ", sections[name]) == expected
        else:
            assert re.search(rf"(?m)^\| `{name}[(`]", page), name


def test_the_architecture_page_has_every_signal():
    from simindex.search.scoring.features import FEATURE_NAMES

    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    cells = re.findall(r"(?m)^\| ([^|]+)", page.split("| Signal |")[1].split("\n\n")[0])
    assert set(re.findall(r"`(\w+)`", "".join(cells))) == set(FEATURE_NAMES)


def test_ci_runs_the_readme_test_command():
    [command] = re.findall(r"(?m)^python3\S* .*pytest.*$", (ROOT / "README.md").read_text("utf-8"))
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@pytest.mark.usefixtures("project_directory")
def test_the_python_on_the_matching_page_runs():
    exec("\n".join(read_python_blocks("docs/matching.md")), {})
