"""Locating a local WordNet database and opening it with nltk. Nothing is downloaded."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from simindex.errors import FormatError, MissingFileError

OptionalPath = str | os.PathLike[str] | None

SYSTEM_DIRECTORY = Path("/usr/share/wordnet")
_INSTALL_HINT = (
    "run `apt-get install wordnet-base` or `python -m nltk.downloader wordnet`, "
    "or set folder or WNSEARCHDIR to the directory that contains data.noun"
)


@contextmanager
def open_wordnet(directory: OptionalPath) -> Iterator[Any]:
    """Yield nltk's reader under a lock, because it and its synsets seek in shared files."""
    directory = directory or os.environ.get("WNSEARCHDIR")
    resolved = Path(directory).expanduser().resolve() if directory else None
    reader, lock = _load_reader(resolved, os.getpid())
    with lock:
        yield reader


@cache
def _load_reader(directory: Path | None, pid: int) -> tuple[Any, Lock]:
    """Load one reader per `pid`, because a forked child would share its file positions."""
    from nltk.corpus.reader.wordnet import WordNetCorpusReader, WordNetError

    class EnglishReader(WordNetCorpusReader):  # type: ignore[misc]
        """A reader that needs neither `lexnames` nor the multilingual mapping.

        A plain WordNet directory lacks both, and no measure uses them.
        """

        def open(self, file: str) -> Any:
            if file == "lexnames":  # Synsets refer to its lines by a two-digit index.
                return io.StringIO("".join(f"{index} unnamed 0\n" for index in range(100)))
            return self.root.join(file).open("utf8")

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    root = _locate_database(directory)
    try:
        reader = EnglishReader(root, omw_reader=False)  # None would emit a warning.
    except (OSError, ValueError, StopIteration, WordNetError) as error:
        message = f"cannot read the WordNet in {root} ({error}); {_INSTALL_HINT}"
        raise FormatError(message) from error
    # nltk would reread the version from the file for each pair of synsets.
    reader.get_version = cache(reader.get_version)
    return reader, Lock()


def _locate_database(directory: Path | None) -> Any:
    """Return an nltk path pointer to `directory` or, by default, to nltk's or the system's data."""
    import nltk.data

    class LocalPathPointer(nltk.data.PathPointer):  # type: ignore[misc]
        """nltk's own pointer rejects symbolic links, and paths outside its global search path."""

        def __init__(self, path: Path) -> None:
            self._path = path

        def open(self, encoding: str | None = None) -> Any:
            return nltk.data.SeekableUnicodeStreamReader(self._path.open("rb"), encoding)

        def file_size(self) -> int:
            return self._path.stat().st_size

        def join(self, name: str) -> LocalPathPointer:
            return LocalPathPointer(self._path / name)

        def __str__(self) -> str:
            return str(self._path)

    if directory is None:
        candidates = [Path(data_directory, "corpora/wordnet") for data_directory in nltk.data.path]
        directory = next(filter(os.path.isdir, candidates), None)
    if directory is None:
        with suppress(LookupError):
            return nltk.data.find("corpora/wordnet.zip/wordnet/")
        directory = SYSTEM_DIRECTORY
    if not (directory / "data.noun").is_file():
        raise MissingFileError(f"no WordNet in {directory}; {_INSTALL_HINT}")
    return LocalPathPointer(directory)
