"""Default rules of a directory walk: ignore files, dependency directories and credential files.

The precedence of ignore files is that of `ripgrep --no-require-git --no-ignore-global`.
"""

import os
import re
from collections.abc import Container
from typing import NamedTuple

from simindex.runtime.patterns import define_pattern
from simindex.sources.exclusion import PathPattern, PatternMatcher, parse_pattern
from simindex.sources.paths import get_relative_id, iter_parent_directories, normalize_path_id

# A file name that only a catch-all pattern such as "*" or "build/*" can match.
_ARBITRARY_NAME = "\0"

_DEPENDENCY_DIRECTORY = define_pattern(
    r"node_modules|bower_components|jspm_packages|(?:site|dist)-packages"
    r"|__pycache__|__pypackages__|.+\.(?:egg|dist)-info"
)
# A directory that contains one of these is a virtual environment or a cache, whatever its name.
_DEPENDENCY_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
# These names are common words, so they count only beside a package manager's manifest.
_MANIFESTS_BY_DIRECTORY = {
    "vendor": ("go.mod", "composer.json", "Gemfile", "Cargo.toml", "package.json"),
    "deps": ("mix.exs",),
    "Pods": ("Podfile",),
}

_CREDENTIAL_NAME = define_pattern(
    r"""(?: .*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars|kubeconfig)
          | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?(?:\.pub)?
          | \.?(?:credentials|kubeconfig|htpasswd|netrc|pgpass|npmrc|pypirc|git-credentials)
          | env\.(?:dev|development|staging|prod|production|local)
          | \.env\..* | (?:secrets?|credentials)\.(?:ya?ml|toml|ini|cfg|conf|properties)
          | secrets?\.json | .*_(?:accesskeys|credentials)\.csv
        ) (?:\.(?:bak|backup|old|orig|local|prod|production|gz|bz2|xz))* ~?""",
    re.IGNORECASE | re.VERBOSE,
)
# Key files are a few KiB. A larger file is a document or a table, even if it contains a key.
MAX_CREDENTIAL_FILE_SIZE = 32 * 1024
_KEY_HEADER = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_FILE = define_pattern(rb"\s*(?:%s|PuTTY-User-Key-File-)" % _KEY_HEADER)
# The header followed by Base64 data. Code that only mentions the header does not match.
_EMBEDDED_KEY = define_pattern(_KEY_HEADER + rb"(?s:.{0,200}?)[A-Za-z0-9+/]{60}")
_JSON_SECRET = define_pattern(
    rb'"(?:private_?key|client_?secret|(?:access|refresh)_?token|api_?key|password'
    rb'|(?:aws_)?secret_?access_?key)"\s*:\s*"[^"]',
    re.IGNORECASE,
)


class _IgnoreFile(NamedTuple):
    path: str
    base_directory: str  # the patterns are relative to it
    matcher: PatternMatcher


class IgnoreRules(NamedTuple):
    """The ignore files that apply in one directory, innermost first. All paths are resolved."""

    generic_files: tuple[_IgnoreFile, ...] = ()  # .ignore
    git_files: tuple[_IgnoreFile, ...] = ()  # .gitignore and .git/info/exclude

    @classmethod
    def load_from_ancestors(cls, named_directory: str) -> IgnoreRules:
        """Load the rules that a `named_directory` inherits, except those that exclude all of it."""
        rules = cls()
        for ancestor in reversed(list(iter_parent_directories(named_directory.rstrip("/")))):
            names = [
                name
                for name in (".git", ".gitignore", ".ignore")
                if os.path.exists(f"{ancestor}/{name}")
            ]
            rules = rules.enter_directory(ancestor, names, named_directory)
        return rules

    def enter_directory(
        self, directory: str, entry_names: Container[str], named_directory: str | None = None
    ) -> IgnoreRules:
        """Add the ignore files among `entry_names`. Raise `OSError` if one cannot be read."""

        def load_file(name: str) -> tuple[_IgnoreFile, ...]:
            return _load_ignore_file(directory.rstrip("/"), name, named_directory)

        generic_files, git_files = self
        if ".git" in entry_names:  # The git rules of outer directories end at a repository's root.
            git_files = load_file(".git/info/exclude")
        if ".gitignore" in entry_names:
            git_files = load_file(".gitignore") + git_files
        if ".ignore" in entry_names:
            generic_files = load_file(".ignore") + generic_files
        return IgnoreRules(generic_files, git_files)

    def find_ignoring_file(self, path: str, is_directory: bool) -> str | None:
        """Return the path of the ignore file that excludes the entry `path`, if any."""
        for ignore_file in self.generic_files + self.git_files:
            relative_path = get_relative_id(ignore_file.base_directory, path)
            is_ignored = ignore_file.matcher.match_entry(relative_path, is_directory)
            if is_ignored is not None:
                return ignore_file.path if is_ignored else None
        return None


def _load_ignore_file(
    directory: str, name: str, named_directory: str | None
) -> tuple[_IgnoreFile, ...]:
    if not os.path.isfile(path := f"{directory}/{name}"):
        return ()
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as stream:
        lines = normalize_path_id(stream.read()).split("\n")
    patterns: list[PathPattern | None] = []
    for line in lines:
        try:
            patterns.append(parse_pattern(line))
        except ValueError:
            continue  # git also skips an invalid line.
    valid_patterns = list(filter(None, patterns))
    if named_directory is not None:
        arbitrary_file = get_relative_id(directory, f"{named_directory}/{_ARBITRARY_NAME}")
        valid_patterns = [
            pattern
            for pattern in valid_patterns
            if pattern.is_negated
            or pattern.is_directory_only
            or not re.fullmatch(pattern.regex, arbitrary_file)
        ]
    return (_IgnoreFile(path, directory, PatternMatcher(valid_patterns)),)


def is_dependency_directory(path: str, sibling_names: Container[str]) -> bool:
    """Whether the directory `path` holds installed packages or a tool's cache."""
    name = os.path.basename(path)
    return (
        bool(_DEPENDENCY_DIRECTORY.fullmatch(name))
        or any(manifest in sibling_names for manifest in _MANIFESTS_BY_DIRECTORY.get(name, ()))
        or any(os.path.exists(f"{path}/{marker}") for marker in _DEPENDENCY_MARKERS)
    )


def has_credential_name(path: str) -> bool:
    return bool(_CREDENTIAL_NAME.fullmatch(os.path.basename(path)))


def has_credential_content(content: bytes, is_json: bool, is_prose: bool) -> bool:
    """Whether `content` is a key, a JSON object with a secret, or code or settings with a key.

    Prose may quote a sample key, and a JSON array is a table, so neither counts.
    """
    content = content.removeprefix(b"\xef\xbb\xbf")
    if _KEY_FILE.match(content):
        return True
    if is_prose or (is_json and not content.lstrip().startswith(b"{")):
        return False
    return bool(_EMBEDDED_KEY.search(content) or (is_json and _JSON_SECRET.search(content)))
