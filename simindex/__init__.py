"""An embedded text-similarity index: word neighbors, search and spelling in one file.

`build` makes an `Index` from texts, dicts or what `read` finds in files, and `open` opens one:

>>> import simindex
>>> notes = ["The printer is offline", {"id": "a", "text": "Reset my password", "team": "it"}]
>>> index = simindex.build("notes.h5", notes)
>>> hits = index.search("pasword", where={"team": "it"})
>>> hits.corrected, hits[0].id, hits[0].text
('password', 'a', 'Reset my password')
>>> with index.writer() as writer:
...     ids = writer.upsert(["The scanner jams"])
>>> simindex.open("notes.h5").correct("The scaner is offline").text
'The scanner is offline'

`help(simindex.Index)` lists an index's methods, and `help(simindex.build)` the settings.
`simindex.measures` compares strings, vectors and WordNet senses without an index. Every error that
input can cause is a `SimIndexError`; its subclasses are in `simindex.errors`.

In the other examples, `index` holds four tickets, each with a "team":

    T-1  The printer is offline again     it
    T-2  Reset my password, please        it
    T-3  Wrong invoice for order AB-7731  sales
    T-4  The printer needs toner TK-410   office
"""

from simindex.runtime import command_process as _command_process  # noqa: F401  # Must be first.

# isort: split

from importlib import import_module
from typing import TYPE_CHECKING

from simindex.api import build, open
from simindex.errors import SimIndexError
from simindex.index import Index
from simindex.indexing.writer import Writer
from simindex.results import (
    Change,
    Changes,
    Cluster,
    Collocation,
    ConcordanceLine,
    Correction,
    Document,
    Finding,
    Flow,
    Hit,
    Hits,
    Keyphrase,
    Keyword,
    Match,
    Neighbor,
    Section,
    Snippet,
    Suggestion,
    TextReuse,
)

if TYPE_CHECKING:
    from simindex.embeddings.model_files import Encoder
    from simindex.join import join_tables
    from simindex.sources.reader import read

# The modules of the public names that are imported on first use, because a search needs none.
_LAZY_MODULES = {
    "Encoder": "simindex.embeddings.model_files",
    "join_tables": "simindex.join",
    "read": "simindex.sources.reader",
}

__version__ = "0.3.0"

__all__ = [
    "Change",
    "Changes",
    "Cluster",
    "Collocation",
    "ConcordanceLine",
    "Correction",
    "Document",
    "Encoder",
    "Finding",
    "Flow",
    "Hit",
    "Hits",
    "Index",
    "Keyphrase",
    "Keyword",
    "Match",
    "Neighbor",
    "Section",
    "SimIndexError",
    "Snippet",
    "Suggestion",
    "TextReuse",
    "Writer",
    "build",
    "join_tables",
    "open",
    "read",
]


def __getattr__(name: str) -> object:
    if name == "measures":
        return import_module("simindex.measures")
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'simindex' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
