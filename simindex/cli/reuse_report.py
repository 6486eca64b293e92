"""The page of `reuse --html`. It has no script and loads nothing; all user text is escaped."""

from collections.abc import Iterator, Sequence
from html import escape

from simindex.analysis.tokenizer import tokenize, tokenize_with_spans
from simindex.cli.output import format_count
from simindex.results import Span, TextReuse

MAX_REPORTED_PAIRS = 500
# Unmarked text is shown up to this many characters from a stretch.
_CONTEXT_LENGTH = 600

_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Text reuse</title>
<style>
:root { color-scheme: light dark; --line: light-dark(#d5d8dc, #444); }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em; }
h2 { font-size: 1.15rem; margin: 2.5rem 0 .6rem; }
h3, th, .omitted, .legend { color: light-dark(#59636e, #aaa); font-size: .9rem; }
h3 { margin: 0 0 .5rem; }
h3, td, .text { overflow-wrap: anywhere; }
table { border-collapse: collapse; }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid var(--line); }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 1rem; }
.pair > div { border: 1px solid var(--line); border-radius: 6px; padding: .8em 1em; min-width: 0; }
.text { white-space: pre-wrap; }
.omitted { display: block; text-align: center; margin: .5rem 0; }
mark { color: inherit; background: light-dark(#ffe9a8, #5c4a12); print-color-adjust: exact; }
mark:target { background: light-dark(#ffc94d, #8a6d12); scroll-margin-top: 30vh; }
mark a { font: 600 .75rem system-ui; vertical-align: super; padding: 0 .25rem; user-select: none; }
u { text-decoration: underline 2px light-dark(#c2410c, #ffab70); }
</style>
<h1>Text reuse</h1>
"""
_LEGEND = """<p class="legend"><mark>Marked</mark> stretches are shared, and the number of each
links to its counterpart. <mark><u>Underlined</u></mark> words are missing from the counterpart.
Coverage is the fraction of the checked text's words that lie in stretches.</p>
"""


def render_report(pairs: Sequence[tuple[TextReuse, str, str]], total: int) -> str:
    """Render results, each with its checked text and its source. `total` counts all results."""
    if not pairs:
        return f"{_HEAD}<p>No reused text.</p>\n"
    rows, sections = [], []
    for number, (result, text, source) in enumerate(pairs, 1):
        id, source_id = escape(str(result.id)), escape(result.source_id)
        coverage = f"{result.coverage:.0%}" if result.coverage >= 0.01 else "&lt;1%"
        rows.append(
            f'<tr><td><a href="#pair-{number}">{coverage}</a><td><bdi>{id}</bdi>'
            f"<td><bdi>{source_id}</bdi><td>{len(result.spans)}\n"
        )
        names, swapped_spans = (
            (f"text-{number}", f"source-{number}"),
            [s[::-1] for s in result.spans],
        )
        left = "".join(_iter_marked_text(text, source, result.spans, *names))
        right = "".join(_iter_marked_text(source, text, swapped_spans, *reversed(names)))
        sections.append(
            f'<h2 id="pair-{number}">{coverage} of <bdi>{id}</bdi> is in '
            f"<bdi>{source_id}</bdi></h2>"
            f'<div class="pair"><div><h3>Checked: <bdi>{id}</bdi></h3>'
            f'<div class="text" dir="auto">{left}</div></div>'
            f"<div><h3>Source: <bdi>{source_id}</bdi></h3>"
            f'<div class="text" dir="auto">{right}</div></div></div>\n'
        )
    summary = format_count(total, "pair")
    summary = summary if total == len(pairs) else f"The first {len(pairs):,} of {summary}"
    return (
        f"{_HEAD}{_LEGEND}<p>{summary}.</p>"
        f"<table><tr><th>Coverage<th>Checked<th>Source<th>Stretches\n{''.join(rows)}</table>"
        f"{''.join(sections)}"
    )


def _iter_marked_text(
    text: str, other_text: str, spans: Sequence[tuple[Span, Span]], name: str, other_name: str
) -> Iterator[str]:
    """Yield the HTML of one side. A stretch of a source may overlap the previous one."""
    offset = 0
    for number, ((start, end), other_span) in sorted(enumerate(spans, 1), key=lambda item: item[1]):
        yield _format_context(text[offset:start], offset > 0, True)
        yield f'<mark id="{name}-{number}"><a href="#{other_name}-{number}">{number}</a>'
        other_words = set(tokenize(other_text[slice(*other_span)]))
        yield from _iter_stretch(text[max(start, offset) : end], other_words)
        yield "</mark>"
        offset = max(offset, end)
    yield _format_context(text[offset:], True, False)


def _iter_stretch(stretch: str, other_words: set[str]) -> Iterator[str]:
    offset = 0
    for word, start, end in tokenize_with_spans(stretch):
        if word not in other_words and start >= offset:
            yield f"{escape(stretch[offset:start])}<u>{escape(stretch[start:end])}</u>"
            offset = end
    yield escape(stretch[offset:])


def _format_context(text: str, follows_stretch: bool, precedes_stretch: bool) -> str:
    """Return unmarked text, without the part that is far from a stretch."""
    start, end = _CONTEXT_LENGTH * follows_stretch, len(text) - _CONTEXT_LENGTH * precedes_stretch
    if end - start < _CONTEXT_LENGTH:
        return escape(text)
    start, end = text.rfind(" ", 0, start) + 1 or start, text.find(" ", end) + 1 or end
    omission = f'<span class="omitted">[{end - start:,} characters omitted]</span>'
    return escape(text[:start]) + omission + escape(text[end:])
