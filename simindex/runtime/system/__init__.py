"""All that differs between operating systems. `posix` and `windows` define the same names."""

import sys

if sys.platform == "win32":
    from simindex.runtime.system.windows import *  # noqa: F403
else:
    from simindex.runtime.system.posix import *  # noqa: F403
