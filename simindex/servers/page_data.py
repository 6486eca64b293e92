"""The JSON that the search page requests. It has no absolute path of the server's machine.

Text with matches is sent as *runs*: a list whose odd items are the matches. The page therefore
needs neither HTML from the server nor offsets, which JavaScript counts in other units.
"""

import json
import re
import weakref
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

from simindex import presentation
from simindex.errors import InputError, NotFoundError
from simindex.index import Index
from simindex.results import Hit, Span
from simindex.servers.live_index import validate_query

Parameters = Mapping[str, str]

# A shorter word nearly always starts a known one.
_LAST_WORD = re.compile(r"(?<!\S)[^\W\d_]{4,}+\Z")
PAGE_SIZE = 10
MAX_TOPN, MAX_OFFSET = 100, 1000
_CONTEXT_SIZE = 260
_MAX_LABEL_LENGTH = 200
_DOCUMENT_WINDOW = 60_000
_SIDEBAR_SIZE = 6
# A field is a facet if its values are few and short, and recur.
_MAX_FACET_FIELDS, _MAX_CANDIDATE_FIELDS = 5, 30
_MAX_FACET_CARDINALITY, _MAX_FACET_VALUES, _MAX_FACET_VALUE_LENGTH = 100, 8, 60


class _Summary(NamedTuple):
    """What the page needs to know about one commit, which `documents` identifies."""

    documents: weakref.ref[object]
    facet_fields: list[str]


_summaries: weakref.WeakKeyDictionary[Index, _Summary] = weakref.WeakKeyDictionary()


def _parse_int(parameters: Parameters, name: str, default: int, maximum: int) -> int:
    text = parameters.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 20 and int(text) <= maximum):
        raise InputError(f"{name} must be an integer from 0 to {maximum:,}, not {text!r:.40}")
    return int(text)


def _parse_where(parameters: Parameters) -> dict[str, Any] | None:
    if not (text := parameters.get("where")):
        return None
    try:
        where = json.loads(validate_query(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"where is not valid JSON: {error}") from None
    # `$path` also matches absolute paths, which a visitor could find out by their prefixes.
    if not isinstance(where, dict) or "$path" in json.dumps(where):
        raise InputError('where must be an object such as {"team": "it"}, without $path')
    return where or None


def _parse_query(parameters: Parameters) -> str:
    return validate_query(parameters.get("q", ""))


def search_hits(index: Index, parameters: Parameters) -> dict[str, Any]:
    """Return `Hits.as_dict` of a plain search, with relative paths."""
    hits = index.search(
        _parse_query(parameters),
        _parse_int(parameters, "topn", PAGE_SIZE, MAX_TOPN),
        offset=_parse_int(parameters, "offset", 0, MAX_OFFSET),
        where=_parse_where(parameters),
        prefix=bool(_parse_int(parameters, "prefix", 0, 1)),
        correct=bool(_parse_int(parameters, "correct", 1, 1)),
        facets=parameters.get("facet") or None,
    )
    data = hits.as_dict()
    for item, hit in zip(data["hits"], hits, strict=True):
        item["path"] = hit.relative_path
    return data


def search_entries(index: Index, parameters: Parameters) -> dict[str, Any]:
    """Return a page of results. Without a query, it lists the documents."""
    query = _parse_query(parameters)
    offset = _parse_int(parameters, "offset", 0, MAX_OFFSET)
    options = _parse_search_options(index, parameters)
    if is_browsing := not query.strip():
        options = {"where": options["where"], "per_document": True}
    hits = presentation.search_page(
        index, None if is_browsing else query, _CONTEXT_SIZE, PAGE_SIZE, offset, **options
    )
    return {
        "entries": list(map(_describe_hit, hits)),
        "corrected": hits.corrected,
        "has_more": len(hits) == PAGE_SIZE and offset + PAGE_SIZE <= MAX_OFFSET,
    }


def _parse_search_options(index: Index, parameters: Parameters) -> dict[str, Any]:
    # A prefix is not corrected, so a last word that starts no known word is taken as complete.
    last_word = _LAST_WORD.search(_parse_query(parameters))
    return {
        "where": _parse_where(parameters),
        "prefix": not last_word or bool(index.complete(last_word[0], 1)),
        "correct": bool(_parse_int(parameters, "correct", 1, 1)),
    }


def list_refinements(index: Index, parameters: Parameters) -> dict[str, Any]:
    """Return the facets of a query, counted in documents, and the words related to it."""
    query = _parse_query(parameters).strip()
    options = _parse_search_options(index, parameters)
    query_options = options | {"match": "any"} if query else {"where": options["where"]}
    facets = _get_facet_fields(index) or None
    hits = index.search(
        query or None, 0, facets=facets, count=True, per_document=True, **query_options
    )
    return {
        "name": index.path.stem,
        "document_count": len(index),
        "facets": {
            field: list(islice(counts.items(), _MAX_FACET_VALUES))
            for field, counts in hits.facets.items()
            if counts
        },
        "related": _find_related_words(index, hits.corrected or query),
    }


def _get_facet_fields(index: Index) -> list[str]:
    documents, summary = index.documents, _summaries.get(index)
    if summary is None or summary.documents() is not documents:
        summary = _summaries[index] = _Summary(weakref.ref(documents), _select_facet_fields(index))
    return summary.facet_fields


def _select_facet_fields(index: Index) -> list[str]:
    fields = [field for field in index.info["fields"] if field.casefold() != "title"]
    del fields[_MAX_CANDIDATE_FIELDS:]
    all_counts = index.search(None, 0, facets=fields, per_document=True).facets if fields else {}
    return [
        field
        for field, counts in all_counts.items()
        if 1 < len(counts) <= _MAX_FACET_CARDINALITY
        and len(counts) < sum(counts.values())
        and all(len(str(value)) <= _MAX_FACET_VALUE_LENGTH for value in counts)
    ][:_MAX_FACET_FIELDS]


def _find_related_words(index: Index, query: str) -> list[str]:
    try:
        neighbors = index.most_similar(query, topn=_SIDEBAR_SIZE) if query else []
    except InputError, NotFoundError:  # The query has no vector, or the index has no model.
        return []
    return [neighbor.word for neighbor in neighbors]


def describe_document(index: Index, parameters: Parameters) -> dict[str, Any]:
    """Return a window of the document `id`, in blocks, around the span from `start` to `end`."""
    document = index.documents[parameters.get("id", "")]
    text, id = document.text, document.id or ""
    start = min(_parse_int(parameters, "start", 0, 2**62), len(text))
    end = min(max(start, _parse_int(parameters, "end", 0, 2**62)), len(text))
    first = max(0, min(start - _DOCUMENT_WINDOW // 4, len(text) - _DOCUMENT_WINDOW))
    last = min(len(text), first + _DOCUMENT_WINDOW)
    where, query = {"$id": [id]}, _parse_query(parameters)
    options: dict[str, Any] = _parse_search_options(index, parameters) | {"where": where}
    hits = index.search(query, 1, **options) or index.search(None, 1, where=where)
    highlighter = hits[0].highlighter if hits else None
    headings = [
        (section.start, section.start + len(section.heading))
        for section in document.sections
        if section.heading
        and first <= section.start < last
        and text.startswith(f"{section.heading}\n\n", section.start)
    ]
    cuts = {first, last, start, end, *(offset for heading in headings for offset in heading)}
    heading_spans, blocks = set(headings), []
    for low, high in pairwise(sorted(cut for cut in cuts if first <= cut <= last)):
        matches = highlighter.find_spans(text[low:high]) if highlighter else []
        runs = _split_runs(text[low:high], matches)
        is_heading, is_hit = (low, high) in heading_spans, start <= low < end
        blocks.append({"runs": runs, "is_heading": is_heading, "is_hit": is_hit})
    return {
        "id": id,
        "title": hits[0].title if hits else None,
        "path": hits[0].relative_path if hits else None,
        "metadata": {
            key: str(value)[:_MAX_LABEL_LENGTH]
            for key, value in islice(document.metadata.items(), _MAX_CANDIDATE_FIELDS)
            if key.casefold() != "title"
        },
        "blocks": blocks,
        "previous_start": max(0, first - _DOCUMENT_WINDOW * 3 // 4) if first else None,
        "next_start": last if last < len(text) else None,
    }


def list_similar(index: Index, parameters: Parameters) -> dict[str, Any]:
    hits = index.similar_documents(parameters.get("id", ""), _SIDEBAR_SIZE)
    passages = (replace(hit.expand(_CONTEXT_SIZE), highlighter=None) for hit in hits)
    return {"entries": list(map(_describe_hit, passages))}


def _describe_hit(hit: Hit) -> dict[str, Any]:
    snippet, _ = presentation.select_inline_snippet(hit, 2 * _CONTEXT_SIZE)
    return {
        "id": hit.id,
        "span": hit.span,
        "title": hit.title and hit.title[:_MAX_LABEL_LENGTH],
        "section": hit.section and hit.section[:_MAX_LABEL_LENGTH],
        "page": hit.page,
        "path": hit.relative_path,
        "line": hit.line,
        "runs": _split_runs(*snippet),
    }


def _split_runs(text: str, matches: list[Span]) -> list[str]:
    cuts = [0, *(offset for match in matches for offset in match), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]
