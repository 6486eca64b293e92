"""`search` and `cluster`."""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from simindex import Flow, Hit, Hits, Index
from simindex.cli.options import (
    combine_decorators,
    decode_argument,
    define_command,
    exact_option,
    index_argument,
    is_json_requested,
    repeatable_option,
)
from simindex.cli.output import (
    CommandResult,
    format_context_rows,
    format_hit_rows,
    format_passage,
    print_note,
)
from simindex.cli.streams import join_arguments, run_queries
from simindex.cli.where import describe_unmatched_values, where_option
from simindex.presentation import search_page
from simindex.result_lists import Flows
from simindex.search.request import MODES
from simindex.settings import MAX_QUERY_LENGTH

_HIT_COLUMNS = ("score", "id", "text")
# About four lines of a terminal. Merged hits may have twice this length.
_CONTEXT_SIZE = 320
# The options that `--like` supports, and the options that imply `--browse` without a query.
_LIKE_OPTIONS = ("topn", "where", "min_score")
_BROWSE_OPTIONS = ("sort", "facets", "count", "offset")

_query_options = combine_decorators(
    click.option("--syntax", is_flag=True, help='Parse "phrases", -not, +must, pre*, field:x, OR.'),
    click.option(
        "--match",
        type=click.Choice(["any", "all"]),
        help="Which words a hit must have; default any, or all with --count, --facet and --sort.",
    ),
    click.option("--prefix", is_flag=True, help="Treat the last word as a prefix."),
    click.option("--browse", is_flag=True, help="No query: list all that matches --where."),
    repeatable_option(
        "--sort", metavar="FIELD", help="Sort by a field, or by -FIELD in descending order."
    ),
    click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip N hits."),
    click.option("--count", is_flag=True, help="Also count all matches."),
    repeatable_option(
        "--facet", "facets", metavar="FIELD", help="Also count the matches per value of a field."
    ),
)


@define_command
@index_argument
@click.argument("query", nargs=-1, type=decode_argument)
@click.option(
    "-n",
    "--topn",
    type=click.IntRange(0),
    metavar="N",
    default=10,
    help="Maximum number of hits; default 10. Pass 0 for only --count or --facet.",
)
@click.option(
    "--mode", type=click.Choice(MODES), default="hybrid", help="Ranking method; default hybrid."
)
@where_option
@_query_options
@click.option("--min-score", type=float, help="Omit hits with a lower score.")
@click.option("--per-document", is_flag=True, help="Only the best passage of each document.")
@click.option(
    "--max-per-document",
    type=click.IntRange(1),
    metavar="N",
    help="At most N hits from a document.",
)
@click.option("--rerank", metavar="MEASURE", help="Rerank by wmd, or a measure such as jaccard.")
@click.option("--candidates", type=int, default=100, help="Number of hits to rerank; default 100.")
@click.option("--explain", is_flag=True, help="Show each signal's contribution, and the WMD flow.")
@click.option("--correct/--no-correct", default=True, help="Correct misspelled words (default).")
@exact_option
@click.option(
    "--context/--no-context",
    default=None,
    help="Print path:line and nearby sentences, merge neighboring hits, and prefer distinct "
    "documents; default on a terminal.",
)
@click.option(
    "--like",
    type=decode_argument,
    metavar="ID",
    help="Find the documents most similar to this one; takes -n, --where and --min-score.",
)
def search(
    index: Index, query: list[str], like: str | None, browse: bool, **options: Any
) -> CommandResult | None:
    """Find the passages that best match a query.

    Without QUERY, each line of standard input is a query. If there are none, --sort, --facet,
    --count and --offset list all that matches --where, as --browse does.

    \b
    Examples:
      simindex search tickets.h5 "printr ofline"
      simindex search tickets.h5 cannot log in --where team=it --where 'priority>=2' --explain
      simindex search tickets.h5 --syntax '"log in" -vpn' --count --facet team
      simindex search tickets.h5 --where team=it --sort -opened
      simindex search tickets.h5 --like T-9
    """
    if not (options["topn"] or options["count"] or options["facets"]):
        raise click.UsageError("-n 0 requires --count or --facet.")
    options["per_document"] = options.pop("max_per_document") or options["per_document"]
    if options["context"] is None:
        options["context"] = sys.stdout.isatty() and not is_json_requested()
    if like is not None:
        return _search_similar_documents(index, like, options)
    if browse and query:
        raise click.UsageError("--browse takes no query.")
    implies_browse = not query and any(options[name] for name in _BROWSE_OPTIONS)
    is_interactive = sys.stdin is None or sys.stdin.isatty()
    if browse or (is_interactive and not query and (implies_browse or options["where"])):
        return _run_search(index, None, options)
    if not query:
        _fetch_hits(index, "", options)  # Report an invalid option once, not for each input line.

    def run_query(text: str) -> CommandResult:
        nonlocal implies_browse
        implies_browse = False
        return _run_search(index, text, options)

    run_queries(join_arguments(query), run_query)
    return _run_search(index, None, options) if implies_browse else None


def _search_similar_documents(index: Index, id: str, options: dict[str, Any]) -> CommandResult:
    get_source = click.get_current_context().get_parameter_source
    unsupported = {"query", "browse", *options} - {*_LIKE_OPTIONS, "per_document", "context"}
    if any(get_source(name) is click.core.ParameterSource.COMMANDLINE for name in unsupported):
        raise click.UsageError("--like takes no query, and only -n, --where and --min-score.")
    hits = index.similar_documents(id, **{name: options[name] for name in _LIKE_OPTIONS})
    if options["context"]:
        hits[:] = [hit.expand(_CONTEXT_SIZE) for hit in hits]
    rows = _format_hits(hits, [], options)
    note = "" if hits else _explain_no_hits(index, id, options["where"])
    return CommandResult({"like": id, "hits": hits}, _get_columns(options), rows, note)


def _get_columns(options: dict[str, Any]) -> tuple[str, ...]:
    return () if options["context"] else _HIT_COLUMNS


def _fetch_hits(index: Index, query: str | None, options: dict[str, Any]) -> Hits:
    options = dict(options)
    if not options.pop("context"):
        return index.search(query, **options)
    hits = search_page(index, query, _CONTEXT_SIZE, **options)
    if hits.total is not None:  # A page may count documents; the counts must not depend on it.
        options.update(topn=0, offset=0, count=True)
        counts = index.search(query, **options)
        hits.total, hits.facets = counts.total, counts.facets
    return hits


def _run_search(index: Index, query: str | None, options: dict[str, Any]) -> CommandResult:
    hits = _fetch_hits(index, query, options)
    if hits.corrected:
        print_note(f"Searching for: {hits.corrected}")
    query, flows = hits.corrected or query, []
    data: dict[str, Any] = {"corrected": hits.corrected, "hits": hits}
    if hits.total is not None:
        data |= {"total": hits.total, "facets": hits.facets}
    if options["explain"]:
        flows = [index.align(query, hit.text[:MAX_QUERY_LENGTH]) for hit in hits if query]
        data["moves"] = flows
    may_have_matches = hits or hits.total or options["offset"]
    note = "" if may_have_matches else _explain_no_hits(index, query, options["where"])
    rows = chain(_format_hits(hits, flows, options), _format_counts(hits, options))
    return CommandResult(data, _get_columns(options) if hits else (), rows, note)


def _explain_no_hits(index: Index, query: str | None, where: dict[str, Any] | None) -> str:
    summary = f"No hits for {query!r:.80}." if query else "No hits."
    return " ".join([summary, *describe_unmatched_values(index, where)])


def _format_hits(
    hits: list[Hit], flows: list[Flows], options: dict[str, Any]
) -> Iterator[list[Any]]:
    """Yield the rows of each hit. `flows` is empty, or has one list per hit with --explain."""
    sort_fields = [key.removeprefix("-") for key in options["sort"]]
    indent = [""] if options["context"] else ["", ""]
    for rank, hit in enumerate(hits):
        rows = (
            format_context_rows(hit, 2 * _CONTEXT_SIZE)
            if options["context"]
            else format_hit_rows(hit)
        )
        flow_texts = list(map(_format_flow, flows[rank])) if flows else []
        if not sys.stdout.isatty():
            yield [*rows[0], hit.signals, flow_texts] if flows else rows[0]
            continue
        yield from rows
        if sort_fields:
            yield [*indent, {field: hit.metadata.get(field) for field in sort_fields}]
        if flows:
            yield [*indent, hit.signals]
            yield from ([*indent, f"  {text}"] for text in flow_texts)
        if options["context"] and (rank + 1 < len(hits) or options["count"] or options["facets"]):
            yield ["", ""]


def _format_counts(hits: Hits, options: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the total and the facets. In a pipe, the first cell distinguishes them from hits."""
    if sys.stdout.isatty():
        totals = [("total", f"{hits.total:,}")] if options["count"] else []
        for label, value in [*totals, *hits.facets.items()]:
            yield [label, value] if options["context"] else ["", label, value]
        return
    if options["count"]:
        yield ["total", hits.total]
    for field, counts in hits.facets.items():
        # `str` keeps all digits of a float, and spells a boolean as --where accepts it.
        yield from (["facet", field, str(value), count] for value, count in counts.items())


def _format_flow(flow: Flow) -> str:
    return f"{flow.source} > {flow.target}: {flow.mass:.2f} at cost {flow.cost:.2f}"


@define_command
@index_argument
@click.option("-n", "--clusters", "n", default=10, help="Maximum number of clusters; default 10.")
@where_option
def cluster(index: Index, **options: Any) -> CommandResult:
    """Cluster the passages by topic.

    With --json, each cluster also lists its documents.

    \b
    Example:
      simindex cluster tickets.h5 -n 20
    """
    clusters = index.cluster(**options)
    rows = ((group.size, group.words, format_passage(group.example)) for group in clusters)
    note = "" if clusters else "No passages to cluster."
    columns = "passages", "typical words", "example"
    return CommandResult({"clusters": clusters}, columns, rows, note)
