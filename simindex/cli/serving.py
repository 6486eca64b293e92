"""`serve` and `mcp`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from simindex import Index
from simindex.cli.options import (
    PATH,
    define_command,
    emit_result,
    index_argument,
    is_json_requested,
    repeatable_option,
)
from simindex.cli.output import CommandResult, print_note

_watch_option = click.option(
    "--watch", type=PATH, metavar="DIRECTORY", help="Keep the index in sync with a directory."
)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_note(record.getMessage())


@contextmanager
def _run_background_jobs(index: Index, directory: str | None) -> Iterator[None]:
    """Print the servers' log to standard error, and watch `directory` if it is passed."""
    logger, handler = logging.getLogger("simindex.servers"), _NoteHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    with ExitStack() as stack:
        stack.callback(logger.removeHandler, handler)
        if directory is not None:
            from simindex.servers.watching import watch_directory

            stack.enter_context(watch_directory(index.path, Path(directory)))
        yield


@define_command
@index_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    help="The TCP port; default 8000, or 0 for a free one.",
)
@click.option(
    "--host", default="127.0.0.1", help="The address to listen on; default this machine only."
)
@repeatable_option(
    "--allow-host", "allowed_hosts", metavar="NAME", help="Another name that visitors may use."
)
@_watch_option
def serve(
    index: Index, port: int, host: str, allowed_hosts: tuple[str, ...], watch: str | None
) -> None:
    """Serve a read-only search page. It needs the "serve" extra.

    There is no login: whoever can reach the address can read every document.

    \b
    Examples:
      simindex serve manual.h5 --watch docs/
      simindex serve manual.h5 --host 0.0.0.0 --allow-host search.example.com
    """
    from simindex.servers import web

    url_host = f"[{host}]" if ":" in host else host
    with web.open_listener(host, port) as listener:
        server = web.create_server(web.create_app(index, [url_host, *allowed_hosts]))
        url = f"http://{url_host}:{listener.getsockname()[1]}/"
        with _run_background_jobs(index, watch):
            if is_json_requested():
                emit_result(CommandResult({"url": url}))
            print_note(f"Serving {index.path} at {url} until Ctrl-C.")
            server.run([listener])


@define_command
@index_argument
@_watch_option
def mcp(index: Index, watch: str | None) -> None:
    """Serve search tools to a coding agent, over stdio. It needs the "mcp" extra.

    The agent's client starts this command, and speaks the Model Context Protocol with it.

    \b
    Example:
      simindex mcp repository.h5 --watch .
    """
    from simindex.servers.mcp_server import create_server

    server = create_server(index)
    with _run_background_jobs(index, watch):
        server.run("stdio")
