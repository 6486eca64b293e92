"""The options of `read`, and their resolution for a file from those that an index has stored."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from simindex.sources.exclusion import compile_exclude, migrate_shell_pattern
from simindex.sources.paths import iter_parent_directories, normalize_path_id
from simindex.sources.tables.columns import ColumnSelection


class ReadOptions(NamedTuple):
    """An unset option is None or empty. `exclude=()` clears the stored patterns.

    An index stores the values as a list, so the order of the fields is part of the file format.
    """

    text: tuple[str, ...] = ()
    id: str | None = None
    encoding: str | None = None
    format: str | None = None
    exclude: tuple[str, ...] | None = None
    is_table: bool = False  # set for a file that was named alone with columns, whatever its suffix
    include_ignored: bool | None = None

    @classmethod
    def parse(cls, stored: Sequence[Any]) -> ReadOptions:
        """Load stored values. An entry without `include_ignored` has fnmatch patterns."""
        options = cls(*(tuple(value) if isinstance(value, list) else value for value in stored))  # type: ignore[arg-type]
        if options.exclude and len(stored) <= cls._fields.index("include_ignored"):
            return options._replace(exclude=tuple(map(migrate_shell_pattern, options.exclude)))
        return options

    @property
    def columns(self) -> ColumnSelection:
        return ColumnSelection(self.text, self.id)

    def apply_defaults(self, defaults: ReadOptions) -> ReadOptions:
        """Fill the unset options from `defaults`. Exclude patterns accumulate."""
        merged = ReadOptions._make(
            value or default for value, default in zip(self, defaults, strict=True)
        )
        new_patterns = dict.fromkeys(self.exclude or ())
        # A repeated pattern takes its later position, because the last match decides.
        old_patterns = [
            pattern for pattern in defaults.exclude or () if pattern not in new_patterns
        ]
        return merged._replace(
            exclude=None if self.exclude == () else (*old_patterns, *new_patterns) or None,
            include_ignored=False if self.include_ignored is False else merged.include_ignored,
        )


NO_OPTIONS = ReadOptions()


class OptionsByPath(dict[str, ReadOptions]):
    """The options that each source was named with. The key of a directory ends with a slash.

    The methods take `paths`: the absolute paths of one entry, with and without symbolic links.
    """

    def merge_options(self, paths: Sequence[str], options: ReadOptions) -> None:
        """Store `options`. Those of a directory also update the sources stored below it."""
        if options == NO_OPTIONS:
            return
        directories = tuple(path for path in paths if path.endswith("/"))
        descendants = [path for path in self if path.startswith(directories)] if directories else []
        # Patterns are relative to their own directory, so descendants do not copy them.
        descendant_options = options._replace(exclude=None) if options.exclude else options
        updates = dict.fromkeys(descendants, descendant_options) | dict.fromkeys(paths, options)
        for path, update in updates.items():
            self[path] = update.apply_defaults(self.get(path, NO_OPTIONS))
            if self[path] == NO_OPTIONS:
                del self[path]

    def resolve_options(self, paths: Sequence[str]) -> ReadOptions:
        """Take each option except `exclude` from the nearest source that sets it."""
        resolved = NO_OPTIONS
        for options, _ in self._iter_enclosing_sources(paths):
            resolved = resolved.apply_defaults(options._replace(exclude=None))
        return resolved

    def is_excluded(self, paths: Sequence[str], is_directory: bool) -> bool:
        """Whether the patterns of an enclosing source match the entry or one of its ancestors."""
        for options, relative_path in self._iter_enclosing_sources(paths):
            if options.exclude:
                matcher = compile_exclude(options.exclude)
                relative_id = normalize_path_id(relative_path)
                if matcher.match_entry(relative_id, is_directory) or any(
                    matcher.match_entry(ancestor, True)
                    for ancestor in iter_parent_directories(relative_id)
                ):
                    return True
        return False

    def _iter_enclosing_sources(self, paths: Sequence[str]) -> Iterator[tuple[ReadOptions, str]]:
        """Yield the options of the entry and of its ancestors, with the path relative to each."""
        for path in paths if self else ():
            if path in self:
                yield self[path], path.rpartition("/")[2]
            for directory in iter_parent_directories(path):
                if options := self.get(f"{directory}/"):
                    yield options, path[len(directory) + 1 :]
