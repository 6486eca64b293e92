"""The search page, served on a free loopback port of this process."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

import simindex
from simindex.errors import InputError
from simindex.servers import web
from tests.servers.test_watching import wait_until


@pytest.fixture(scope="module")
def index(create_site):
    return create_site()


@pytest.fixture(scope="module")
def port(index):
    with web.open_listener("127.0.0.1", 0) as listener:
        server = web.create_server(web.create_app(simindex.open(index.path), ["search.test"]))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def send_request(port, path, method="GET", host="localhost", **parameters):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, f"{path}?{urlencode(parameters)}", headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read().decode()


def fetch_json(port, path, **parameters):
    status, body = send_request(port, path, **parameters)
    assert status == 200, body
    return json.loads(body, parse_constant=pytest.fail)


def test_the_api_answers_as_the_library_does(index, port):
    expected = json.loads(index.search("printr ofline").to_json())
    for hit in expected["hits"]:
        hit["path"] = hit["id"]
    assert expected["corrected"]
    assert fetch_json(port, "/api/search", q="printr ofline") == expected


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/", {"host": "search.test:8000"}, 200),
        ("/", {"host": "[::1]:8000"}, 200),
        ("/", {"host": "other.test"}, 400),
        ("/api/search", {"host": "localhost.other.test", "q": "toner"}, 400),
        ("/api/search", {"method": "POST"}, 405),
        ("/api/search", {}, 200),
        ("/api/search", {"q": "a" * 1001}, 400),
        ("/api/search", {"q": "toner", "topn": 101}, 400),
        ("/api/search", {"q": "toner", "offset": -1}, 400),
        ("/api/search", {"q": "toner", "where": "[" * 900}, 400),
        ("/api/search", {"q": "toner", "where": '{"$path": {"prefix": "/"}}'}, 400),
        ("/api/search", {"q": "toner", "where": '{"tema": "it"}'}, 404),
        ("/page/document", {"id": "site.h5"}, 404),
        ("/page/document", {"id": "network.md", "start": 10**9}, 200),
        ("/page/refinements", {"q": "?!"}, 200),
        ("/site.h5", {}, 404),
    ],
)
def test_a_request_gets_its_status_and_no_absolute_path(index, port, path, options, status):
    actual_status, body = send_request(port, path, **options)
    assert actual_status == status, body
    assert index.path.parent.name not in body


def test_the_server_follows_commits_and_merges(index, port):
    with index.writer() as writer:
        writer.upsert([{"id": "new", "text": "The plotter is new", "weight": float("nan")}])
    assert fetch_json(port, "/api/search", q="plotter")["hits"][0]["id"] == "new"
    with index.writer() as writer:
        writer.delete(["new"])
    index.compact()
    assert send_request(port, "/page/document", id="new")[0] == 404


def test_the_command_serves_a_watched_directory(create_site):
    path = create_site().path
    arguments = ["serve", path, "--port", "0", "--json", "--watch", path.parent]
    command = [sys.executable, "-m", "simindex", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = urlsplit(json.loads(process.stdout.readline())["url"])
            assert url.hostname == "127.0.0.1"
            (path.parent / "new.txt").write_text("The plotter is new.")
            wait_until(lambda: fetch_json(url.port, "/api/search", q="plotter", correct=0)["hits"])
        finally:
            process.terminate()


def test_a_port_in_use_is_reported(port):
    with pytest.raises(InputError, match="another --port"):
        web.open_listener("127.0.0.1", port)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=executable)) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser, port):
    """A phone-sized page, which must log no error and request nothing from elsewhere."""
    origin, problems = f"http://127.0.0.1:{port}/", []
    with closing(browser.new_page(viewport={"width": 375, "height": 700}, base_url=origin)) as page:
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(origin) or problems.append(sent.url))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert problems == []


def test_the_keyboard_opens_a_document_at_its_hit(page):
    from playwright.sync_api import expect

    page.goto("/")
    page.locator("#query").press_sequentially("tone")
    expect(page.locator("#results mark").first).to_have_text("toner", timeout=60_000)
    assert page.url.endswith("?q=tone")
    expect(page.locator("#results .location").first).to_have_text("printers.md:308")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark")).to_be_in_viewport(timeout=60_000)
    page.locator("#similar .entry").first.wait_for()
    page.reload()
    expect(page.locator(".hit mark")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator("#results mark").first).to_be_visible()


def test_corrections_facets_and_literal_markup(page):
    from playwright.sync_api import expect

    page.goto("/?q=printr")
    expect(page.locator("#status")).to_contain_text("results for printer", timeout=60_000)
    page.locator(".chip", has_text="sales").click()
    expect(page.locator("#results .entry-title")).to_have_text(["Invoices"])
    page.locator(".chip[aria-current]").click()
    page.locator("#query").fill("literal")
    page.locator("#results .entry", has_text="<img src=x").click()
    expect(page.locator("#document")).to_contain_text("<img src=x")
    assert (page.locator("img").count(), page.title()) == (0, "literal – Search")
