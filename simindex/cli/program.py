"""What all commands share: stream setup, and all error handling."""

import io
import os
import sys
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

import click

from simindex.cli.options import emit_result, is_json_requested
from simindex.cli.output import CommandResult, print_error, print_note
from simindex.errors import InputError, NotFoundError, SimIndexError
from simindex.runtime import interrupts, system
from simindex.runtime.progress import compile_callbacks

# The status that shells report for a process that SIGPIPE terminated.
_SIGPIPE_EXIT_STATUS = 141
# Keys in the click context's `meta`.
_FAILED_KEY, _COMPILED_KEY = "failed", "compiled"


class LazyCommands(UserDict[str, Any]):
    """The commands by name. A lookup imports only the module of that command.

    Each of `references` is "module.function", relative to this package.
    """

    def __init__(self, *references: str) -> None:
        super().__init__({item.partition(".")[2].replace("_", "-"): item for item in references})

    def __getitem__(self, name: str) -> Any:
        if not isinstance(reference := self.data[name], str):  # from `Group.add_command`
            return reference
        module_name, _, function_name = reference.partition(".")
        return getattr(import_module(f"{__package__}.{module_name}"), function_name)


class Program(click.Group):
    """The command group. It turns errors into one-line messages and exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In registration order; click would sort them.

    def main(self, *args: Any, **options: Any) -> NoReturn:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                encoding = None if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
        system.enable_escape_sequences()
        # On Windows, click would expand wildcards and variables in queries and patterns too.
        options |= {"prog_name": self.name, "standalone_mode": False, "windows_expand_args": False}
        try:
            with interrupts.handle_interrupts():
                status = super().main(*args, **options)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = error.exit_code
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else self.name
            print_error(f"{error.format_message()} (see {command} --help)")
            status = error.exit_code
        except (SimIndexError, OSError, MemoryError) as error:
            print_error(str(error) or "out of memory")
            status = 1
        except click.Abort:
            status = interrupts.SIGINT_EXIT_STATUS
        try:
            print(end="", flush=True)
        except OSError:  # Already handled above; Python would report it again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(status or 0)

    def invoke(self, ctx: click.Context) -> int:
        def announce_compilation() -> None:
            if not ctx.meta.get(_COMPILED_KEY):
                ctx.meta[_COMPILED_KEY] = True
                print_note("Compiling kernels; later runs reuse them.")

        compile_callbacks.append(announce_compilation)
        try:
            super().invoke(ctx)
        except OSError as error:
            if not system.is_broken_pipe(error):
                raise
            return _SIGPIPE_EXIT_STATUS
        finally:
            compile_callbacks.remove(announce_compilation)
        return 1 if ctx.meta.get(_FAILED_KEY) else 0


def set_failure_status() -> None:
    """Make the command exit with status 1 when it has finished."""
    click.get_current_context().meta[_FAILED_KEY] = True


@contextmanager
def continue_on_error(*, query: str | None = None, file_name: str = "") -> Iterator[None]:
    """Report an error in one item of a stream, set the failure status, and skip the block's rest.

    Args:
        query: The item, if `--json` should also print the error as that query's result.
        file_name: The item's file, which is prepended to a message that does not name it.
    """
    try:
        yield
    except (InputError, NotFoundError) as error:
        set_failure_status()
        print_error(str(error) if file_name in str(error) else f"{file_name}: {error}")
        if query is not None and is_json_requested():
            emit_result(CommandResult({"query": query, "error": str(error)}))
