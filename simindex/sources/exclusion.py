"""Matching of paths against patterns in gitignore syntax, for `exclude` and for ignore files."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from simindex.errors import InputError, InputTypeError
from simindex.runtime.system import IGNORES_CASE
from simindex.sources.paths import normalize_separators


class PathPattern(NamedTuple):
    """One gitignore pattern. `regex` is to be matched against a whole relative path."""

    regex: str
    is_negated: bool
    is_directory_only: bool


def parse_pattern(line: str) -> PathPattern | None:
    """Return None for a comment or a blank line, and raise `ValueError` for invalid syntax."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    line = line if line.endswith("\\ ") else line.rstrip()
    glob = line.rstrip("/")
    if glob in ("", "!"):
        return None
    # pathspec reduces a final "*" or "**" to a test of a path's prefix. "?*" matches the same
    # names, and is translated in full.
    if final_wildcard := re.search(r"(?:^!?|/)(\*\*?)\Z", glob):
        glob = glob[: final_wildcard.start(1)] + ("?*" if final_wildcard[1] == "*" else "**/?*")
    regex, is_positive = GitIgnoreBasicPattern.pattern_to_regex(glob)
    if regex is None:
        return None
    try:
        re.compile(regex)
    except re.PatternError as error:
        raise ValueError(error.msg) from None
    return PathPattern(regex, not is_positive, line.endswith("/"))


class PatternMatcher:
    """Applies a list of patterns to one directory entry, as git does: the last match decides.

    pathspec's own matchers also match the ancestors of a path. That would exclude the content of
    a named directory that its parent ignores, and would misapply "!*/" to directories.
    """

    def __init__(self, patterns: Sequence[PathPattern]) -> None:
        file_patterns = [pattern for pattern in patterns if not pattern.is_directory_only]
        self._for_files = _compile_alternation(file_patterns)
        self._for_directories = _compile_alternation(patterns)

    def match_entry(self, relative_path: str, is_directory: bool) -> bool | None:
        """Return True if excluded, False if included by a negated pattern, else None."""
        regex, outcomes = self._for_directories if is_directory else self._for_files
        match = regex.fullmatch(relative_path)
        return outcomes[match.lastindex - 1] if match and match.lastindex else None


def _compile_alternation(patterns: Sequence[PathPattern]) -> tuple[re.Pattern[str], list[bool]]:
    """Return one regex with a group for each pattern, last first, and each group's outcome."""
    alternatives = "|".join(f"(?:{pattern.regex})()" for pattern in reversed(patterns))
    outcomes = [not pattern.is_negated for pattern in reversed(patterns)]
    return re.compile(alternatives, re.DOTALL | re.IGNORECASE * IGNORES_CASE), outcomes


@lru_cache
def compile_exclude(patterns: tuple[str, ...]) -> PatternMatcher:
    """Compile the `exclude` option, which has no comments, and accepts "./" for a leading "/"."""
    parsed_patterns = []
    for pattern in patterns:
        line = re.sub(r"^(!?)\./", r"\1/", "\\" + pattern if pattern[0] == "#" else pattern)
        try:
            parsed_patterns.append(parse_pattern(line))
        except ValueError as error:
            raise InputError(f"exclude contains the invalid pattern {pattern!r}: {error}") from None
    return PatternMatcher(list(filter(None, parsed_patterns)))


def validate_patterns(exclude: str | Iterable[str] | None) -> tuple[str, ...] | None:
    """Normalize the `exclude` argument to a tuple of valid patterns in NFC."""
    if exclude is None:
        return None
    is_single = isinstance(exclude, str) or not isinstance(exclude, Iterable)
    items = [exclude] if is_single else list(exclude)
    if invalid := [item for item in items if not isinstance(item, str)]:
        raise InputTypeError(f'exclude must be patterns such as "*.json", not {invalid[0]!r:.80}')
    globs = (normalize_separators(str(item)) for item in items if item)
    patterns = tuple(unicodedata.normalize("NFC", glob) for glob in globs)
    compile_exclude(patterns)
    return patterns


def rebase_patterns(
    patterns: Sequence[str], directory: str, named_directories: Iterable[str]
) -> tuple[str, ...]:
    """Return `patterns` relative to `directory`, one of the `named_directories` as typed.

    Shell completion includes the source's own path, so for the source "docs", "docs/drafts" also
    means "/drafts". An absolute path is dropped after rebasing, so that no index stores it.
    """
    rebased = []
    for pattern in patterns:
        negation = "!" if pattern[0] == "!" else ""
        glob = pattern.removeprefix(negation)
        is_absolute_path = os.path.splitdrive(glob)[1].startswith("/") and any(
            _strip_directory(glob, named_directory) for named_directory in named_directories
        )
        if not is_absolute_path:
            rebased.append(pattern)
        if remainder := _strip_directory(glob, directory):
            rebased.append(f"{negation}/{remainder}")
    return tuple(rebased)


def _strip_directory(glob: str, directory: str) -> str:
    """Return the part of `glob` after the path `directory`, or "" if it does not start with it."""
    if glob.startswith("*") or directory in ("", "."):
        return ""
    names, segments = directory.split("/"), glob.removeprefix("./").split("/")
    is_prefix = all(map(fnmatch.fnmatch, names, segments))
    return "/".join(segments[len(names) :]) if is_prefix else ""


def migrate_shell_pattern(pattern: str) -> str:
    """Convert a stored fnmatch pattern to gitignore syntax, so that its files stay excluded.

    Such a pattern matched at any depth unless it began with "/", and "/*" spanned directories.
    """
    glob = re.sub(r"^\./", "/", pattern).replace("\\", "\\\\")
    glob = re.sub(r"/\*(?!\*)", "/**/*", glob)
    is_anchored, has_inner_slash = glob.startswith("/"), "/" in glob.rstrip("/")
    return f"**/{glob}" if (has_inner_slash and not is_anchored) or glob[0] == "!" else glob
