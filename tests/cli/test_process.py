"""Behavior that requires a subprocess: terminals, signals, pipes, locales and imports."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import simindex

CONTROL_SEQUENCES = "\x1b]0;title\x07\x9b2J\u202e[red]x[/oops]"
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "a.h5"
    documents = [
        {
            "id": CONTROL_SEQUENCES,
            "text": f"The printers are offline {CONTROL_SEQUENCES}",
            CONTROL_SEQUENCES: CONTROL_SEQUENCES,
        },
        {"id": "2", "text": "Das Café hat ein password"},
    ]
    simindex.build(path, documents).search("printr")
    return path


def start_process(*arguments, streams=PIPES, **variables):
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "TERM": "xterm", **variables}
    inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    command = [sys.executable, "-m", "simindex", *arguments]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command,
        env=inherited | environment,
        preexec_fn=restore_sigint if os.name == "posix" else None,
        **streams,
    )


def run_on_terminal(*arguments, **variables):
    controller, terminal = os.openpty()
    output = b""
    with start_process(
        *arguments, streams=dict.fromkeys(PIPES, terminal), COLUMNS="200", **variables
    ):
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while block := os.read(controller, 4096):
                output += block
    os.close(controller)
    return output.decode()


@pytest.mark.posix_only
def test_terminal_output_has_highlights_and_escaped_controls(index):
    output = run_on_terminal("search", index, "the printer")
    assert re.findall(r"\x1b\[1;33m(.*?)\x1b", output) == ["printers"]
    assert output.count(r"\x1b]0;title\x07\x9b2J\u202e[red]x[/oops]") == 2
    output += run_on_terminal("correct", index, CONTROL_SEQUENCES)
    assert re.sub(r"\x1b\[[\d;]*m|\r\n", "", output).isprintable()


@pytest.mark.posix_only
def test_no_color_disables_colors(index):
    output = run_on_terminal("search", index, "printer", NO_COLOR="1")
    assert "printers" in output
    assert not re.search(r"\x1b\[[\d;]*3\dm", output)


@pytest.mark.parametrize(
    "termination", [pytest.param("interrupt", marks=pytest.mark.posix_only), "close"]
)
def test_a_stream_is_unbuffered_and_terminates_silently(index, termination):
    with start_process("complete", index, PYTHONUNBUFFERED="") as process:
        os.write(process.stdin.fileno(), b"pass\n")
        assert process.stdout.readline() == b"pass\tpassword\n"
        if termination == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            os.write(process.stdin.fileno(), b"pass\n")
        assert process.wait(30) == {"interrupt": 130, "close": 141}[termination]
        assert not process.stderr.read().strip()


@pytest.mark.posix_only
def test_ascii_locale_and_invalid_bytes(index):
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with start_process("complete", index, "café".encode(), b"\xff", **ascii_locale) as process:
        assert process.communicate()[0].decode() == "café\tcafé\n"
        assert process.returncode == 0


@pytest.mark.parametrize("command", ["--help", "info"])
def test_help_and_info_import_no_heavy_library(index, command):
    with start_process(command, index, PYTHONPROFILEIMPORTTIME="1") as process:
        output, imports = (stream.decode() for stream in process.communicate())
    loaded = set(re.findall(r"\| +(\w+)", imports))
    assert "click" in loaded
    assert not loaded & {"numba", "scipy", "faiss", "sklearn", "ot", "nltk", "rich", "matplotlib"}
    assert output.startswith("Usage: simindex" if command == "--help" else "path\t")
    assert re.sub(r"[\t\n]", "", output).isprintable()


def test_completion_opens_no_index():
    completion_variables = {"COMP_WORDS": "simindex search missing.h5 --mode k", "COMP_CWORD": "4"}
    with start_process(_SIMINDEX_COMPLETE="bash_complete", **completion_variables) as process:
        assert process.communicate() == (b"plain,keyword\n", b"")
