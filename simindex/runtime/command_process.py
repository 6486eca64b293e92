"""Settings of a process that runs the `simindex` command, applied before the other imports."""

import atexit
import gc
import os
import sys

from simindex.runtime.interrupts import exit_on_interrupt

# A search allocates about half as many containers, nearly all of which live until it exits.
# Collecting them, during the imports and at exit, would take a fifth of its time.
_GC_THRESHOLD = 500_000


def _is_running_as_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still locating the module to run.
        return sys.orig_argv[-len(sys.argv)] in ("simindex", "-msimindex")
    name = os.path.basename(sys.argv[0]) if sys.argv else ""  # noqa: PTH119
    return os.path.normcase(name) in ("simindex", "simindex.exe")


if _is_running_as_command():
    exit_on_interrupt()
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
