"""Regular expressions that are compiled on first use.

A pattern with Unicode classes takes milliseconds to compile, and a short-lived process uses few of
those that its modules define.
"""

import re
from importlib import import_module
from typing import Any, cast


class _LazyPattern:
    """A proxy that caches each attribute of the compiled pattern, so later calls cost no extra."""

    def __init__(self, module_name: str, source: str | bytes, flags: int) -> None:
        self._arguments = module_name, source, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Protocol lookups, such as pickle's, must not compile it.
            raise AttributeError(name)
        module_name, source, flags = self._arguments
        value = getattr(import_module(module_name).compile(source, flags), name)
        setattr(self, name, value)
        return value


def define_pattern[Text: (str, bytes)](source: Text, flags: int = 0) -> re.Pattern[Text]:
    """Return a lazy `re.compile(source, flags)`. It is a proxy: use only its attributes."""
    return cast(re.Pattern[Text], _LazyPattern("re", source, flags))


def define_unicode_pattern(source: str) -> Any:
    """Return a lazy `regex.compile(source)`, for Unicode properties. Flags must be inline."""
    return _LazyPattern("regex", source, 0)
