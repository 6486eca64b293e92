"""The arguments and options that several commands share."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

import simindex
from simindex.cli.output import CommandResult, print_result
from simindex.embeddings.model_files import POOLINGS, Encoder
from simindex.runtime.system import expand_wildcards
from simindex.storage.locking import LOCK_TIMEOUT

Function = Callable[..., Any]
# The library validates paths; this type only enables shell completion.
PATH = click.Path(readable=False)
_JSON_KEY = "json"  # In the click context's `meta`.


def expand_paths(_: click.Context, __: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    """A callback that expands wildcards where the shell does not."""
    return tuple(match for path in paths for match in expand_wildcards(path))


def decode_argument(text: str) -> str:
    """Decode UTF-8 that an ASCII locale has passed as surrogate escapes."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return text


def combine_decorators(*decorators: Function) -> Function:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def define_command(function: Function) -> click.Command:
    """Make a command with `--json`, which returns its result or passes several to `emit_result`."""

    @wraps(function)
    def run_command(**options: Any) -> None:
        if (result := function(**options)) is not None:
            emit_result(result)

    command = click.command(run_command)
    click.option(
        "--json",
        is_flag=True,
        expose_value=False,
        callback=lambda context, _, value: context.meta.update({_JSON_KEY: value}),
        help="Print JSON, one object per line.",
    )(command)
    return command


def is_json_requested() -> bool:
    return bool(click.get_current_context().meta[_JSON_KEY])


def emit_result(result: CommandResult, query: str | None = None) -> None:
    """Print a result in the output format of the current command."""
    print_result(result, is_json_requested(), query)


def should_show_progress() -> bool:
    return sys.stderr.isatty()


def open_index(
    context: click.Context, _parameter: click.Parameter, path: str | None
) -> simindex.Index | None:
    """Open the index that a parameter names, except during shell completion."""
    return None if path is None or context.resilient_parsing else simindex.open(path)


def topn_option(default: int) -> Function:
    return click.option(
        "-n",
        "--topn",
        type=click.IntRange(1),
        metavar="N",
        default=default,
        help=f"Maximum number of results; default {default}.",
    )


def repeatable_option(*names: str, help: str, **attributes: Any) -> Function:
    """Declare a text option that may occur several times."""
    return click.option(
        *names, type=decode_argument, multiple=True, help=f"{help} Repeatable.", **attributes
    )


index_argument = click.argument("index", type=PATH, callback=open_index)
exact_option = click.option("--exact", is_flag=True, help="Scan all vectors, without FAISS.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
timeout_option = click.option(
    "--timeout",
    type=float,
    default=LOCK_TIMEOUT,
    metavar="SECONDS",
    help=f"Maximum wait for the write lock; default {LOCK_TIMEOUT:g}.",
)
resource_options = combine_decorators(
    click.option("--threads", type=int, help="Number of threads; default one per core."),
    click.option("--memory-limit", metavar="SIZE", help="Such as 2GB; default half of the RAM."),
)
teacher_options = combine_decorators(
    click.option("--teacher", metavar="MODEL", help="An ONNX sentence model to distill."),
    click.option(
        "--pooling", type=click.Choice(POOLINGS), help="The model's pooling, if it declares none."
    ),
    click.option(
        "--query-prefix",
        type=decode_argument,
        metavar="TEXT",
        help="The model's prefix for queries.",
    ),
    click.option(
        "--document-prefix",
        type=decode_argument,
        metavar="TEXT",
        help="The model's prefix for passages.",
    ),
)


def resolve_model_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` with each model name, pooling and prefixes combined into an `Encoder`."""
    options = dict(options)
    settings = {name: options.pop(name) for name in ("pooling", "query_prefix", "document_prefix")}
    models = {
        role: Encoder(options[role], **settings)
        for role in ("teacher", "encoder")
        if options.get(role)
    }
    if not models and any(value is not None for value in settings.values()):
        raise click.UsageError("--pooling and the prefixes require --teacher or --encoder.")
    return options | models
