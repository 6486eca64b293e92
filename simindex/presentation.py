"""Result pages and document excerpts for readers: shared by the command line and the servers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from simindex.errors import InputError, NotFoundError
from simindex.index import Index
from simindex.line_maps import VERBATIM_LINES, LineMap
from simindex.results import Document, Hit, Hits, Snippet, Span

# A document takes at most this many entries of a page, unless too few others match.
_MAX_HITS_PER_DOCUMENT = 2
# The number of hits to request for each missing entry, since neighbors are merged.
_FILL_FACTOR = 4
_SPARE_HIT_COUNT = 3
_UNPUNCTUATED_BLOCK_END = re.compile(r"\n(?<![.!?:;,。！？\n]\n)\n+")


def search_page(
    index: Index, query: str | None, context_size: int, topn: int, offset: int = 0, **options: Any
) -> Hits:
    """Return hits that include their context, with neighbors merged, from diverse documents.

    Args:
        index: An open index.
        query: As for `Index.search`.
        context_size: The `size` of `Hit.expand`. A merged entry may have twice that length.
        topn: The maximum number of entries.
        offset: The number of entries to skip.
        options: The other options of `Index.search`. With `sort` or `per_document`, or without a
            query, the entries are exactly the hits of that search.
    """
    if query is None or not topn or options.get("sort") or options.get("per_document"):
        hits = index.search(query, topn, offset=offset, **options)
        hits[:] = [hit.expand(context_size) for hit in hits]
        return hits
    entry_count, entries = offset + topn, list[Hit]()
    diverse_options: dict[str, Any] = options | {"per_document": _MAX_HITS_PER_DOCUMENT}
    # Few hits are merged, so the first and cheaper request usually fills the page.
    for requested_count in entry_count + _SPARE_HIT_COUNT, _MAX_HITS_PER_DOCUMENT * entry_count:
        hits = index.search(query, requested_count, **diverse_options)
        _add_entries(entries, hits, context_size, entry_count)
        if len(entries) == entry_count or len(hits) < requested_count:
            break
    if hits and len(entries) < entry_count:
        requested_count = len(hits) + _FILL_FACTOR * entry_count
        _add_entries(
            entries, index.search(query, requested_count, **options), context_size, entry_count
        )
    hits[:] = entries[offset:]
    return hits


def _add_entries(entries: list[Hit], hits: Iterable[Hit], size: int, max_count: int) -> None:
    """Append each hit with its context, or merge it into the entry that it touches."""
    for hit in hits:
        if len(entries) == max_count:
            return
        siblings = {index: entry for index, entry in enumerate(entries) if entry.id == hit.id}
        if any(_contains(entry.span, hit.span) for entry in siblings.values()):
            continue
        expanded = hit.expand(size)
        for index, entry in siblings.items():
            if merged := _merge_hits(entry, expanded, 2 * size):
                entries[index] = merged
                break
        else:
            overlaps = any(_overlaps(entry.span, expanded.span) for entry in siblings.values())
            entries.append(hit if overlaps else expanded)


def _contains(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _overlaps(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _merge_hits(entry: Hit, hit: Hit, max_length: int) -> Hit | None:
    """Return `entry` extended over `hit`, or None if they are apart or too long together."""
    first, second = sorted((entry, hit), key=lambda item: item.span)
    start, end = first.span[0], max(first.span[1], second.span[1])
    if not _overlaps(first.span, second.span) or end - start > max_length:
        return None
    text = first.text + second.text[first.span[1] - second.span[0] :]
    return replace(entry, text=text, span=(start, end))


def select_inline_snippet(hit: Hit, size: int) -> tuple[Snippet, str]:
    """Return a snippet for display as running text, and the text that it was selected from.

    A dot separates the blocks that would run together, such as headings and table cells.
    """
    hit = replace(hit, text=_UNPUNCTUATED_BLOCK_END.sub(" · ", hit.text.strip()))
    return hit.snippet(size), hit.text


def format_source(hit: Hit) -> str:
    """Return "path:line", relative to the working directory if below it.

    A document from no file has only its id, and so has a row, which its path does not identify.
    """
    if hit.path is None or (hit.line is None and hit.id != hit.relative_path):
        return hit.id
    path, directory = Path(hit.path), Path.cwd()
    name = str(path.relative_to(directory) if path.is_relative_to(directory) else path)
    return f"{name}:{hit.line}" if hit.line else name


def format_breadcrumb(hit: Hit) -> str:
    """Return the known parts of "Title > Heading, page 3"."""
    labels = dict.fromkeys(" ".join(label.split()) for label in (hit.title, hit.section) if label)
    return ", ".join(filter(None, [" > ".join(labels), f"page {hit.page}" if hit.page else ""]))


def resolve_document(index: Index, reference: str) -> tuple[Document, int | None]:
    """Return the document with an id or a source path, and the line of a ":LINE" suffix."""
    if reference in index.documents:
        return index.documents[reference], None
    name, _, suffix = reference.rpartition(":")
    line = int(suffix) if name and suffix.isdecimal() and len(suffix) < 20 else None
    name = reference if line is None else name
    # The working directory comes first, as `format_source` is relative to it.
    for path in (Path(name).absolute().as_posix(), name) if name else ():
        hits = index.search(None, 1, where={"$path": path}, per_document=True, count=True)
        if hits and hits.total != 1:
            raise InputError(
                f"{name} has {hits.total:,} documents; pass an id such as {hits[0].id!r}"
            )
        if hits:
            return index.documents[hits[0].id], line
    if name in index.documents:
        return index.documents[name], line
    raise NotFoundError(f"no document has the id or the source path {name!r:.200}")


def iter_numbered_lines(document: Document) -> Iterator[tuple[int, Span]]:
    """Yield each line's number and span: in the source file if known, else in the text."""
    line_map = document.line_map or LineMap(document.text, VERBATIM_LINES)
    boundaries = chain(line_map.iter_lines(), [(len(document.text), 0)])
    return ((line, (start, end)) for (start, line), (end, _) in pairwise(boundaries))


def find_line_span(document: Document, first_line: int, last_line: float) -> Span:
    """Return the span of the text from the lines `first_line` to `last_line`, inclusive."""
    spans = [
        span for line, span in iter_numbered_lines(document) if first_line <= line <= last_line
    ]
    if not spans:
        max_line = max(line for line, _ in iter_numbered_lines(document))
        raise InputError(
            f"{document.id} has no text from line {first_line} "
            + (f"on; its last line is {max_line}" if first_line > max_line else f"to {last_line}")
        )
    return spans[0][0], spans[-1][1]


def find_section_span(document: Document, heading: str | None, page: int | None) -> Span:
    """Return the span of the first consecutive sections with a heading or anchor, or a page."""
    sections = document.sections
    ends = [*(section.start for section in sections[1:]), len(document.text)]
    span = None
    for section, end in zip(sections, ends, strict=False):
        names = (section.heading or "").casefold(), (section.anchor or "").casefold()
        if (heading is None or heading.casefold() in names) and page in (None, section.page):
            span = span[0] if span else section.start, end
        elif span:
            break
    if span is None:
        subject = f"page {page}" if heading is None else f"section {heading!r:.200}"
        raise NotFoundError(f"{document.id} has no {subject}")
    return span


def extract_numbered_lines(document: Document, span: Span) -> list[tuple[int, str]]:
    """Return the number and the text of each line within `span`, without its line break."""
    return [
        (line, text.removesuffix("\n"))
        for line, (start, end) in iter_numbered_lines(document)
        if (text := document.text[max(start, span[0]) : min(end, span[1])])
    ]
