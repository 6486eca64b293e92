"""The value types that an index accepts and returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol, get_args

from simindex.errors import InputError
from simindex.line_maps import LineMap
from simindex.snippets import Snippet as Snippet
from simindex.snippets import select_snippet, validate_size
from simindex.tabular import Columns, ResultList, add_columns, transpose_rows

SplitName = Literal["sentence", "line", "paragraph", "none", "section"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)
# The passage unit: a name, a size in words, or a size and an overlap.
Split = SplitName | int | tuple[int, int]
Span = tuple[int, int]

# Long texts are analyzed a million characters at a time, which must hold several passages.
MAX_SPLIT_WORDS = 50_000
_OPTIONAL_HIT_COLUMNS = "title", "section", "anchor", "page", "path", "line"
_DEFAULT_CONTEXT_SIZE = 600


def _is_integer(value: object) -> bool:
    return not isinstance(value, bool) and isinstance(value, Integral)


def validate_split(value: object) -> Split:
    """Return a valid split. The pair may be a list, as it is in JSON."""
    for name in SPLITS:
        if isinstance(value, str) and value == name:
            return name
    pair = value if isinstance(value, tuple | list) else (value, 0)
    if len(pair) != 2 or not all(map(_is_integer, pair)):
        raise InputError(
            f"split must be one of {', '.join(SPLITS)}, a size in words, "
            f"or a size and an overlap, not {value!r:.80}"
        )
    size, overlap = map(int, pair)
    if not 1 <= size <= MAX_SPLIT_WORDS:
        raise InputError(
            f"split's size must be between 1 and {MAX_SPLIT_WORDS:,} words, not {size}"
        )
    if not 0 <= overlap < size:
        raise InputError(f"split's overlap must be between 0 and {size - 1} words, not {overlap}")
    return (size, overlap) if overlap else size


class Section(NamedTuple):
    """A range of a document, from the character offset `start` to the next section or the end.

    It has one `heading` and one `page`. `anchor` is its URL fragment in the source file.
    """

    start: int
    heading: str | None = None
    anchor: str | None = None
    page: int | None = None


class Origin(NamedTuple):
    """The source file of a document, by which a later `sync` or `upsert` identifies it."""

    path: str  # absolute, and without symbolic links
    is_row: bool = False  # the document is one row of a table
    digest: str = ""  # hash of the file's bytes and of its read options
    link: str = ""  # the absolute path as it was named, if that leads through a symbolic link
    in_directory: bool = False  # a parent directory was named, not the file itself
    depth: int = 0  # directories between the file and the root that its id is relative to
    root_key: str = ""  # a hash of where that root was when the document was stored
    columns: tuple[str, ...] = ()  # of a row: the text columns of its table, then its id column


class Changes(NamedTuple):
    """The numbers of documents that a sync added, replaced, deleted and left unchanged."""

    added: int
    replaced: int
    deleted: int
    unchanged: int


@dataclass(frozen=True, slots=True)
class Document:
    """A text with its id and metadata.

    Args:
        text: The text to index.
        id: The document's key in the index. If omitted, a sequential id is generated.
        metadata: JSON-serializable fields for filters, facets and sorting. "title" is also
            searched.
        split: The passage unit, unless `build` sets one. By default the text is one passage.
        sections: The start offsets of its headings and pages, in ascending order.
        origin: The source file, as set by `read`.
        line_map: The lines of that file that `text` came from, as set by `read`.

    >>> manual = simindex.Document("Open the lid. Lift the toner.", "manual", split="sentence")
    >>> simindex.build("manual.h5", [manual]).search("toner")[0].text
    'Lift the toner.'
    """

    text: str
    id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    split: Split = field(default="none", compare=False, repr=False)
    sections: tuple[Section, ...] = field(default=(), compare=False, repr=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)
    line_map: LineMap | None = field(default=None, compare=False, repr=False)


class Neighbor(NamedTuple):
    """A word, and its cosine similarity to the query."""

    word: str
    score: float


class Collocation(NamedTuple):
    """A word that co-occurs `count` times with the query word."""

    word: str
    score: float
    count: int  # type: ignore[assignment]


class Keyphrase(NamedTuple):
    """A multi-word term that occurs `count` times."""

    text: str
    score: float
    count: int  # type: ignore[assignment]


class Keyword(NamedTuple):
    """A word or phrase in `count` passages of a subset, and in `against_count` of the others."""

    text: str
    score: float
    count: int  # type: ignore[assignment]
    against_count: int


class ConcordanceLine(NamedTuple):
    """One occurrence with its left and right context. `span` locates it in the document `id`."""

    id: str
    left: str
    match: str
    right: str
    span: Span


class Suggestion(NamedTuple):
    """A spelling at edit `distance` from the typed word. A higher `score` is more probable."""

    word: str
    distance: int
    score: float


class Change(NamedTuple):
    """One correction. `span` locates `old` in the original text."""

    span: Span
    old: str
    new: str


class Correction(NamedTuple):
    """A corrected text, and the changes that were made to it, in order."""

    text: str
    changes: list[Change]


class Finding(NamedTuple):
    """A misspelled or unknown `word` at `span` of a text, with `suggestions`, best first."""

    span: Span
    word: str
    suggestions: list[str]


class Flow(NamedTuple):
    """`mass` of the word `source` moves to `target`, at `cost` per unit."""

    source: str
    target: str
    mass: float
    cost: float


class Matcher(Protocol):
    """Locates a query's words in a text, for highlighting."""

    def find_spans(self, text: str) -> list[Span]: ...


class HitSource(Protocol):
    """Reads the parts of a hit in the document `id` that are computed on demand."""

    def get_paths(self, id: str) -> tuple[str, str] | None:
        """Return `Hit.path` and `Hit.relative_path`."""

    def find_line(self, id: str, offset: int) -> int | None: ...

    def read_context(self, id: str, span: Span, size: int) -> tuple[int, str]:
        """Return the offset and the text of `span` with its context, up to `size` characters."""


class _DetachedSource(NamedTuple):
    """What a pickled hit keeps: its paths, its line, and its context of the default size."""

    paths: tuple[str, str] | None
    lines_by_offset: dict[int, int | None]
    context: tuple[int, str]

    def get_paths(self, id: str) -> tuple[str, str] | None:
        return self.paths

    def find_line(self, id: str, offset: int) -> int | None:
        return self.lines_by_offset.get(offset)

    def read_context(self, id: str, span: Span, size: int) -> tuple[int, str]:
        start, text = self.context
        if len(text) <= size:
            return self.context
        return span[0], text[span[0] - start : span[1] - start]


@dataclass(slots=True)
class Hit:
    """A matching passage: `index.documents[hit.id].text[slice(*hit.span)] == hit.text`.

    `title` is the document's title, `section` the passage's heading, `anchor` that heading's URL
    fragment, and `page` the page number, from 1. Each is None if the source has none. With
    `explain=True`, `signals` has each ranking signal's contribution to the score.
    """

    id: str
    text: str
    span: Span
    score: float
    metadata: dict[str, Any]
    signals: dict[str, float] | None = field(default=None, repr=False)
    title: str | None = None
    section: str | None = None
    anchor: str | None = None
    page: int | None = None
    highlighter: Matcher | None = field(default=None, compare=False, repr=False)
    source: HitSource | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        if self.source:
            context = self.expand()
            values["source"] = _DetachedSource(
                self.source.get_paths(self.id),
                {hit._first_offset: hit.line for hit in (self, context)},
                (context.span[0], context.text),
            )
        return type(self), tuple(values.values())

    def __copy__(self) -> Hit:
        return replace(self)

    @property
    def path(self) -> str | None:
        """The absolute path of the source file, or None if the document is not from a file.

        >>> from pathlib import Path
        >>> _ = Path("setup.md").write_text("# Setup\\n\\nUnpack the plotter.")
        >>> _ = index.sync("setup.md")
        >>> index.search("unpack")[0].path == Path("setup.md").resolve().as_posix()
        True
        """
        return paths[0] if self.source and (paths := self.source.get_paths(self.id)) else None

    @property
    def relative_path(self) -> str | None:
        """`path` relative to the directory that was read, as in the ids of files.

        >>> index.search("toner")[0].relative_path is None
        True
        """
        return paths[1] if self.source and (paths := self.source.get_paths(self.id)) else None

    @property
    def line(self) -> int | None:
        """The line of the source file on which the passage starts, from 1; None if it is unknown.

        >>> from pathlib import Path
        >>> _ = Path("setup.md").write_text("# Setup\\n\\n\\nUnpack the plotter.")
        >>> _ = index.sync("setup.md")
        >>> index.search("unpack")[0].line
        4
        """
        return self.source.find_line(self.id, self._first_offset) if self.source else None

    @property
    def _first_offset(self) -> int:
        """The start of `span`, after the white space that an unsplit text may begin with."""
        return self.span[1] - len(self.text.lstrip() or self.text)

    def expand(self, size: int = _DEFAULT_CONTEXT_SIZE) -> Hit:
        """Return a copy whose `text` and `span` include whole sentences around the passage.

        The sentences are from the passage's own section.

        Args:
            size: The maximum length in characters. A longer passage is returned as it is.

        >>> manual = simindex.Document("Open the lid. Lift the toner. Close it.", split="sentence")
        >>> hit = simindex.build("manual.h5", [manual]).search("toner")[0]
        >>> hit.span, hit.expand(30).span
        ((14, 29), (14, 39))
        """
        validate_size(size)
        if self.source is None or len(self.text) >= size:
            return replace(self)
        start, text = self.source.read_context(self.id, self.span, size)
        return replace(self, text=text, span=(start, start + len(text)))

    def get_context(self, size: int = _DEFAULT_CONTEXT_SIZE) -> Snippet:
        """Return the passage with whole sentences around it, and the spans of the query's words.

        Args:
            size: The maximum length in characters. A longer passage is cut as by `snippet`.

        >>> manual = simindex.Document("Open the lid. Lift the toner. Close it.", split="sentence")
        >>> simindex.build("manual.h5", [manual]).search("toner")[0].get_context().html()
        'Open the lid. Lift the <mark>toner</mark>. Close it.'
        """
        return self.expand(size).snippet(size)

    @property
    def matches(self) -> list[Span]:
        """The spans of the query's words in `text`, in order, with inflected and corrected forms.

        >>> index.search("printers")[0].matches
        [(4, 11)]
        """
        return self.highlighter.find_spans(self.text) if self.highlighter else []

    def snippet(self, size: int = 200) -> Snippet:
        """Return the excerpt of `text` that covers the most query words, with their spans.

        Args:
            size: The maximum length in characters.

        >>> index.search("toner")[0].snippet().html()
        'The printer needs <mark>toner</mark> TK-410'
        """
        return select_snippet(self.text, self.matches, size)

    def as_dict(self) -> dict[str, Any]:
        """Return the hit with its `matches`, ready for `json.dumps`.

        >>> index.search("toner")[0].as_dict()["metadata"]
        {'team': 'office'}
        """
        return {
            "id": self.id,
            "text": self.text,
            "span": self.span,
            "score": self.score,
            "metadata": self.metadata,
            "signals": self.signals,
            "title": self.title,
            "section": self.section,
            "anchor": self.anchor,
            "page": self.page,
            "path": self.path,
            "line": self.line,
            "matches": self.matches,
        }


class Hits(ResultList[Hit]):
    """Hits, best first. `corrected` is the query that was searched, if it differs from the input.

    `total` is the number of all matches, if `count`, `facets` or `sort` was passed. `facets` maps
    each requested field to the number of matches per value.
    """

    corrected: str | None = None
    total: int | None = None
    facets: Mapping[str, dict[Any, int]] = MappingProxyType({})
    _field_names = "id", "score", "text"

    def _get_columns(self) -> Columns:
        """Omit the locations that no hit has. Each metadata key and each signal is a column."""
        columns = super()._get_columns() | {"span": [hit.span for hit in self]}
        for name in _OPTIONAL_HIT_COLUMNS:
            if any(cells := [getattr(hit, name) for hit in self]):
                columns[name] = cells
        metadata = transpose_rows([hit.metadata for hit in self])
        if metadata.get("title") == columns.get("title"):
            metadata.pop("title", None)
        signals = transpose_rows([hit.signals or {} for hit in self])
        columns = add_columns(columns, metadata, "metadata")
        return columns | {f"signals.{name}": cells for name, cells in signals.items()}

    def as_dict(self) -> dict[str, Any]:
        """Return the hits with `corrected`, `total` and `facets`, as plain values.

        >>> index.search("printer", 0, facets="team").as_dict()
        {'hits': [], 'corrected': None, 'total': 2, 'facets': {'team': {'it': 1, 'office': 1}}}
        """
        hits, facets = [hit.as_dict() for hit in self], dict(self.facets)
        return {"hits": hits, "corrected": self.corrected, "total": self.total, "facets": facets}

    def to_json(self) -> str:
        """Return `as_dict` as JSON. NaN and infinity, which JSON lacks, become null.

        >>> index.search("printr", 0, count=True).to_json()
        '{"hits": [], "corrected": "printer", "total": 2, "facets": {}}'
        """
        text = json.dumps(self.as_dict())
        if "NaN" in text or "Infinity" in text:
            return json.dumps(json.loads(text, parse_constant=lambda _: None))
        return text


class Match(NamedTuple):
    """A document that matches a record. `query_id` is the record's id, or else its position."""

    query_id: str
    id: str
    score: float
    query_text: str
    text: str


class TextReuse(NamedTuple):
    """The stretches that the document `id` shares with `source_id`. `id` is None for a passed text.

    `coverage` is the fraction of the checked text's words in those stretches. Each item of `spans`
    pairs a character range of the checked text with one of the source.
    """

    id: str | None
    source_id: str
    coverage: float
    spans: list[tuple[Span, Span]]


class Cluster(NamedTuple):
    """`size` passages, with keywords as `words`. `ids` has their documents, best first."""

    words: list[str]
    size: int
    ids: list[str]
    example: str
