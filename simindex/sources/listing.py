"""The directory walk: from the paths that a user names to the files to read, with their ids."""

import os
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from simindex.errors import MissingFileError, StorageError
from simindex.results import Origin
from simindex.runtime.system import has_hidden_attribute
from simindex.sources.exclusion import rebase_patterns
from simindex.sources.formats.registry import (
    BINARY_FORMATS,
    DOCUMENT_FORMATS,
    get_format_name,
    is_prose_file,
)
from simindex.sources.generated_files import (
    has_generated_name,
    is_generated_code,
    is_site_style_sheet,
)
from simindex.sources.ignore_rules import (
    MAX_CREDENTIAL_FILE_SIZE,
    IgnoreRules,
    has_credential_content,
    has_credential_name,
    is_dependency_directory,
)
from simindex.sources.options import NO_OPTIONS, OptionsByPath, ReadOptions
from simindex.sources.paths import (
    escape_path,
    find_common_ancestor,
    get_absolute_path,
    get_origin_paths,
    get_real_path,
    get_relative_id,
    normalize_path_id,
    normalize_separators,
)

_NAME_REMEDY = "to read it, name it"
_INCLUDE_REMEDY = f"{_NAME_REMEDY} or use --include-ignored (include_ignored=True in Python)"
_CREDENTIAL_REASON = f"a key or credential file; {_NAME_REMEDY}"
_GENERATED_REASON = f"minified, generated or a site's asset; {_INCLUDE_REMEDY}"
# The formats whose content is checked for credentials.
_CREDENTIAL_FORMATS = DOCUMENT_FORMATS - BINARY_FORMATS - {"html"} | {"json", "eml"}
# Microsoft Office creates a lock file with the prefix "~$" for each open document.
_HIDDEN_PREFIXES = (".", "~$")


class SourceFile(NamedTuple):
    """A file to read. `path` is None for standard input. A pipe has no `id`, `size` or `origin`."""

    path: str | None
    id: str | None = None
    size: int | None = None
    origin: Origin | None = None
    options: ReadOptions = NO_OPTIONS

    @property
    def format(self) -> str:
        return self.options.format or get_format_name(self.name)

    @property
    def name(self) -> str:
        """The name for messages."""
        return "standard input" if self.path is None else escape_path(self.path)

    @property
    def in_directory(self) -> bool:
        """Whether a directory walk found the file, as opposed to the user naming it."""
        return self.origin is not None and self.origin.in_directory

    @property
    def row_origin(self) -> Origin | None:
        return self.origin and self.origin._replace(is_row=True, digest="")


class _Location(NamedTuple):
    """The paths of one file or directory."""

    typed: str  # starts with the source's path as the user typed it
    absolute: str
    resolved: str  # without symbolic links
    canonical: str  # without the links that lead to the source, but with those inside it
    relative: str  # relative to the source

    @classmethod
    def from_source(cls, source: str) -> _Location:
        drive, remainder = os.path.splitdrive(normalize_separators(source))
        typed = drive + (remainder.rstrip("/") or remainder[:1])
        resolved = get_real_path(typed)
        if ".." in typed.split("/"):  # After a symbolic link, ".." cannot be removed lexically.
            directory, name = os.path.split(typed)
            absolute = get_absolute_path(os.path.join(get_real_path(directory), name))
        else:
            typed, absolute = (
                normalize_separators(os.path.normpath(typed)),
                get_absolute_path(typed),
            )
        if len(resolved) > 1:  # The root directory of a drive.
            absolute, resolved = absolute.removesuffix("/"), resolved.removesuffix("/")
        return cls(typed, absolute, resolved, resolved, "")

    def join_name(self, name: str) -> _Location:
        """Return the location of the entry `name`, without resolving it if it is a link."""
        return _Location(
            name if self.typed == "." else f"{self.typed.rstrip('/')}/{name}",
            f"{self.absolute.rstrip('/')}/{name}",
            f"{self.resolved.rstrip('/')}/{name}",
            f"{self.canonical.rstrip('/')}/{name}",
            f"{self.relative}/{normalize_path_id(name)}".removeprefix("/"),
        )

    @property
    def paths(self) -> list[str]:
        """The absolute paths by which an index may know this entry."""
        is_same = self.absolute == self.canonical
        return [self.absolute] if is_same else [self.absolute, self.canonical]


class FileListing:
    """The files under `sources`, each once and in a deterministic order, and the skipped entries.

    Attributes:
        files: The files to read.
        skipped: A (path, reason) pair for each skipped entry.
        options: The `stored_options` of an index, updated with `options`.
        roots: The absolute paths of `sources`.
        excluded_paths: The entries that match an `exclude` pattern.
        ignored_paths: The entries that are skipped unless named: hidden or ignored entries,
            dependency directories, credential files, generated files and symbolic links.
        unreadable_paths: The entries that are skipped for a cause that may be temporary. A sync
            keeps their documents.

    The three sets hold absolute paths, and a directory represents all of its descendants.
    """

    def __init__(
        self,
        sources: Sequence[str | os.PathLike[str]],
        options: ReadOptions,
        stored_options: Mapping[str, ReadOptions] | None = None,
    ) -> None:
        self.options = OptionsByPath(stored_options or {})
        self.skipped: list[tuple[str, str]] = []
        self.roots: set[str] = set()
        self.excluded_paths: set[str] = set()
        self.ignored_paths: set[str] = set()
        self.unreadable_paths: set[str] = set()
        self._call_options = options
        self._typed_by_resolved: dict[str, str] = {}
        self._pending_links: list[_Location] = []
        self._named_directories = set(map(_get_typed_directory, sources if options.exclude else ()))
        self.files = self._list_sources(sources)
        self._disambiguate_ids()
        if len(self.files) == 1 and not self.files[0].in_directory and any(options.columns):
            self.files = [self._mark_as_table(self.files[0])]

    def _list_sources(self, sources: Sequence[str | os.PathLike[str]]) -> list[SourceFile]:
        """Visit all links after all real paths, so that a file is listed under its real name."""
        registered = [None if path == "-" else self._register_source(path) for path in sources]
        files_by_source: list[list[SourceFile]] = [[] for _ in sources]
        is_link = [source is not None and os.path.islink(source[0].typed) for source in registered]
        for index in sorted(range(len(sources)), key=is_link.__getitem__):
            if (source := registered[index]) is None:
                files_by_source[index].append(SourceFile(None, options=self._call_options))
            else:
                files_by_source[index] += self._list_source(*source)
        files = [file for source_files in files_by_source for file in source_files]
        for link in self._pending_links:  # A linked directory may append more links.
            files += self._follow_link(link)
        return files

    def _register_source(self, source: str | os.PathLike[str]) -> tuple[_Location, os.stat_result]:
        """Add `source` to `roots` and `options`."""
        path = os.fspath(source)
        status = _stat_source(path)
        location, options = _Location.from_source(path), self._call_options
        self.roots.update(location.paths)
        if options.exclude:
            directory = _get_typed_directory(path)
            patterns = rebase_patterns(options.exclude, directory, self._named_directories)
            options = options._replace(exclude=patterns or None)
        if stat.S_ISDIR(status.st_mode):
            self.options.merge_options([f"{key.rstrip('/')}/" for key in location.paths], options)
        elif stat.S_ISREG(status.st_mode):
            self.options.merge_options(location.paths, options)
        return location, status

    def _list_source(self, location: _Location, status: os.stat_result) -> Iterator[SourceFile]:
        """List a named source, to which `exclude` applies, but none of the default rules."""
        is_directory = stat.S_ISDIR(status.st_mode)
        if not is_directory and not stat.S_ISREG(status.st_mode):
            yield SourceFile(location.typed, options=self._call_options)
        elif self.options.is_excluded(location.paths, is_directory):
            self._skip_entry(location, "excluded", self.excluded_paths)
        elif is_directory:
            try:
                yield from self._walk_directory(location, None)
            except OSError as error:
                path = escape_path(str(error.filename or location.typed))
                raise StorageError(f"cannot read {path}: {error.strerror}") from error
        elif self._mark_visited(location):
            file_id = normalize_path_id(os.path.basename(location.absolute))
            yield self._create_file(location._replace(relative=file_id), status.st_size, False)

    def _walk_directory(
        self, directory: _Location, parent_rules: IgnoreRules | None
    ) -> Iterator[SourceFile]:
        """`parent_rules` is None if the ignore files of the ancestors have not been loaded."""
        if not self._mark_visited(directory):
            return
        with os.scandir(directory.typed) as scanner:
            entries = sorted(scanner, key=lambda entry: normalize_path_id(entry.name))
        names = {entry.name for entry in entries}
        rules = None
        option_keys = [f"{path.rstrip('/')}/" for path in directory.paths]
        if not self.options.resolve_options(option_keys).include_ignored:
            rules = parent_rules or IgnoreRules.load_from_ancestors(directory.resolved)
            rules = rules.enter_directory(directory.resolved, names)
        for entry in entries:
            location = directory.join_name(entry.name)
            try:
                yield from self._visit_entry(entry, location, rules, names)
            except OSError as error:
                self._skip_failed_entry(location, error)

    def _visit_entry(
        self,
        entry: os.DirEntry[str],
        location: _Location,
        rules: IgnoreRules | None,
        sibling_names: Container[str],
    ) -> Iterator[SourceFile]:
        """`rules` is None with `include_ignored`."""
        is_link = entry.is_symlink() or entry.is_junction()
        is_directory = os.path.isdir(entry) if is_link else entry.is_dir()
        if self.options.is_excluded(location.paths, is_directory):
            self._skip_entry(location, "excluded", self.excluded_paths)
        elif entry.name.startswith(_HIDDEN_PREFIXES) or has_hidden_attribute(entry):
            self._ignore_entry(location, "hidden")
        elif rules and (ignore_file := rules.find_ignoring_file(location.resolved, is_directory)):
            self._ignore_entry(
                location, f"ignored by {escape_path(ignore_file)}; {_INCLUDE_REMEDY}"
            )
        elif rules and is_directory and is_dependency_directory(location.typed, sibling_names):
            self._ignore_entry(location, f"a dependency or cache directory; {_INCLUDE_REMEDY}")
        elif not is_link:
            yield from self._list_entry(location, entry.stat(), rules)
        elif not os.path.exists(entry):
            self._skip_entry(location, "broken link", self.unreadable_paths)
        elif rules:
            self._ignore_entry(location, f"a symbolic link; {_INCLUDE_REMEDY}")
        else:
            self._pending_links.append(location)

    def _follow_link(self, link: _Location) -> Iterator[SourceFile]:
        location = link._replace(resolved=get_real_path(link.typed))
        try:
            status = os.stat(location.typed)
            yield from self._list_entry(location, status, None)
        except OSError as error:
            self._skip_failed_entry(location, error)

    def _list_entry(
        self, location: _Location, status: os.stat_result, rules: IgnoreRules | None
    ) -> Iterator[SourceFile]:
        """List an entry that has passed the rules for its name."""
        is_directory = stat.S_ISDIR(status.st_mode)
        is_behind_link = location.resolved != location.canonical
        if is_behind_link and self.options.is_excluded([location.resolved], is_directory):
            self._skip_entry(location, "a link to an excluded path", self.excluded_paths)
        elif not _is_accessible(location.typed, is_directory):
            self._skip_entry(location, "permission denied", self.unreadable_paths)
        elif is_directory:
            yield from self._walk_directory(location, rules)
        elif not stat.S_ISREG(status.st_mode):
            self._skip_entry(location, "not a regular file", self.unreadable_paths)
        elif reason := self._find_reason_to_ignore(location, status.st_size, rules):
            self._ignore_entry(location, reason)
        elif self._mark_visited(location):
            yield self._create_file(location, status.st_size, True)

    def _find_reason_to_ignore(
        self, location: _Location, size: int, rules: IgnoreRules | None
    ) -> str | None:
        """Check the names of a file and of its target, then the start of a text file's content."""
        path, format_name = location.typed, get_format_name(location.typed)
        is_small_text = size <= MAX_CREDENTIAL_FILE_SIZE and format_name in _CREDENTIAL_FORMATS
        if any(map(has_credential_name, {location.canonical, location.resolved})):
            return _CREDENTIAL_REASON
        head = _read_head(path) if is_small_text or format_name == "code" else b""
        if is_small_text and has_credential_content(
            head, format_name == "json", is_prose_file(path)
        ):
            return _CREDENTIAL_REASON
        if rules and (
            has_generated_name(location.relative)
            or is_site_style_sheet(path)
            or (format_name == "code" and is_generated_code(path, head))
        ):
            # With an explicit format, the suffix says nothing about the content.
            return (
                None if self.options.resolve_options(location.paths).format else _GENERATED_REASON
            )
        return None

    def _create_file(self, location: _Location, size: int, in_directory: bool) -> SourceFile:
        origin = Origin(
            location.resolved,
            link=location.absolute if location.absolute != location.resolved else "",
            in_directory=in_directory,
            depth=location.relative.count("/"),
        )
        options = self.options.resolve_options(location.paths)
        return SourceFile(location.typed, location.relative, size, origin, options)

    def _mark_visited(self, location: _Location) -> bool:
        """Return False, and report a duplicate, if the entry was visited under another path."""
        if (first_path := self._typed_by_resolved.get(location.resolved)) is not None:
            reason = f"the same as {escape_path(first_path)}"
            self.skipped.append((escape_path(location.typed), reason))
            return False
        self._typed_by_resolved[location.resolved] = location.typed
        return True

    def _skip_entry(self, location: _Location, reason: str, path_set: set[str]) -> None:
        self.skipped.append((escape_path(location.typed), reason))
        path_set.update(location.paths)

    def _ignore_entry(self, location: _Location, reason: str) -> None:
        """Skip an entry by a default rule, unless it is also named and is listed as a source."""
        if self.roots.isdisjoint(location.paths):
            self._skip_entry(location, reason, self.ignored_paths)

    def _skip_failed_entry(self, location: _Location, error: OSError) -> None:
        """The failing path may be the entry or, for a directory, one of its ignore files."""
        path = escape_path(str(error.filename or location.typed))
        self._skip_entry(location, f"cannot read {path}: {error.strerror}", self.unreadable_paths)

    def _mark_as_table(self, file: SourceFile) -> SourceFile:
        """A single file that is named with columns is a table, whatever its suffix."""
        if file.origin:
            self.options.merge_options(get_origin_paths(file.origin), ReadOptions(is_table=True))
        return file._replace(options=file.options._replace(is_table=True))

    def _disambiguate_ids(self) -> None:
        """If two ids are equal, make all ids relative to the files' common ancestor."""
        paths = {file: get_origin_paths(file.origin)[0] for file in self.files if file.origin}
        if len({file.id for file in paths}) < len(paths):
            ancestor = find_common_ancestor(list(paths.values()))
            self.files = [
                _replace_id(file, get_relative_id(ancestor, paths[file])) if file in paths else file
                for file in self.files
            ]


def resolve_root_paths(sources: Sequence[str | os.PathLike[str]]) -> set[str]:
    """Check that `sources` are readable, and return `FileListing.roots` without a walk."""
    roots: set[str] = set()
    for path in (os.fspath(source) for source in sources if source != "-"):
        _stat_source(path)
        roots.update(_Location.from_source(path).paths)
    return roots


def _stat_source(path: str) -> os.stat_result:
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        raise MissingFileError(f"no file or directory {path!r}; check the path") from None
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot read {path!r}: {error}") from error
    if not _is_accessible(path, stat.S_ISDIR(status.st_mode)):
        raise StorageError(f"cannot read {escape_path(path)}: permission denied")
    return status


def _is_accessible(path: str, is_directory: bool) -> bool:
    return os.access(path, os.R_OK | os.X_OK * is_directory)


def _read_head(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:
        return stream.read(MAX_CREDENTIAL_FILE_SIZE)


def _replace_id(file: SourceFile, id: str) -> SourceFile:
    return file._replace(id=id, origin=file.origin and file.origin._replace(depth=id.count("/")))


def _get_typed_directory(source: str | os.PathLike[str]) -> str:
    """Return a named directory, or the parent of a named file, as the user typed it."""
    path = normalize_separators(os.path.normpath(source))
    return normalize_path_id(path if os.path.isdir(path) else os.path.dirname(path))
