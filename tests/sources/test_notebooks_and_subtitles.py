"""Jupyter notebooks, and SubRip and WebVTT subtitles."""

import json

import pytest

from simindex.sources.reader import read
from tests.sources.files import get_outline, get_skip_reasons, read_document, write_tree


def test_notebook_has_cells_and_text_outputs(tmp_path):
    outputs = [
        {"output_type": "stream", "text": ["10%\r", "100%\n", "\x1b[32mdone\x1b[0m\n"]},
        {"data": {"image/png": "iVBORw0K" * 99, "text/plain": ["<Figure size 640x480>"]}},
        {"data": {"text/html": "<h1>Rich</h1>", "text/plain": "<IPython.HTML object>"}},
        {"data": {"text/html": "<b>0.5</b>", "text/plain": "0.5"}},
        {"ename": "KeyError", "evalue": "'age'", "traceback": ["frames"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Churn model\n", "Uses **two** tables."]},
        {"cell_type": "code", "source": "# not a heading\nfit()", "outputs": outputs},
        {"cell_type": "markdown", "source": "## Next Steps"},
    ]
    document = read_document(tmp_path / "a.ipynb", json.dumps({"cells": cells}))
    assert document.metadata == {"title": "Churn model"}
    assert get_outline(document) == [("Churn model", "Churn-model"), ("Next Steps", "Next-Steps")]
    assert document.text.split("\n\n") == [
        *("Churn model", "Uses two tables.", "# not a heading\nfit()", "100%\ndone"),
        *("Rich", "0.5", "KeyError: 'age'", "Next Steps"),
    ]


def test_notebook_of_version_3(tmp_path):
    cells = [
        {"cell_type": "heading", "level": 1, "source": ["Old"]},
        {"cell_type": "code", "input": ["1 + 1"], "outputs": [{"text": ["2"]}]},
    ]
    document = read_document(tmp_path / "a.ipynb", json.dumps({"worksheets": [{"cells": cells}]}))
    assert (document.metadata, document.text) == ({"title": "Old"}, "Old\n\n1 + 1\n\n2")


@pytest.mark.parametrize("content", ['{"cells": [', "[]", "{}", '{"cells": [1]}', "[" * 999])
def test_damaged_files_are_skipped(tmp_path, content):
    write_tree(tmp_path, {"a.ipynb": content, "b.srt": content})
    reader = read(tmp_path)
    assert list(reader) == []
    reasons = get_skip_reasons(reader, tmp_path)
    assert reasons == {"a.ipynb": "a damaged notebook", "b.srt": "not a subtitle file"}


def get_timed_sentences(document):
    anchors = [section.anchor for section in document.sections]
    return list(zip(anchors, document.text.split("\n\n"), strict=True))


def test_subrip_cues_are_joined_into_sentences(tmp_path):
    source = (
        "1\r\n00:00:01,000 --> 00:00:03,000\r\n{\\an8}<i>Ask Dr. Watson</i>\r\nabout the\r\n\r\n"
        "2\r\n00:00:03,500 --> 00:00:05,000\r\nletter. He sent it in\r\n\r\n"
        "3\r\n00:00:05,000 --> 00:00:06,000\r\n1984\r\n\r\n"
        "4\r\n01:02:03,000 --> 01:02:04,000\r\nGoodbye.\r\n"
    )
    assert get_timed_sentences(read_document(tmp_path / "a.srt", source)) == [
        ("00:00:01", "Ask Dr. Watson about the letter."),
        ("00:00:03", "He sent it in 1984"),
        ("01:02:03", "Goodbye."),
    ]


def test_webvtt_has_speakers_but_no_comments_or_repeats(tmp_path):
    source = (
        "WEBVTT\n\nSTYLE\n::cue { color: red }\n\n"
        "intro\n01:05.000 --> 01:07.000 align:start\n<v Host>salt &amp; pepper\n\nNOTE check\n\n"
        "01:07.000 --> 01:09.000\n<v Host>salt &amp; pepper\nto<01:08.000><c> taste</c>\n\n"
        "01:09.000 --> 01:10.000\n\nreply\n01:10.000 --> 01:11.000\n<v.loud Guest>thanks</v>\n"
    )
    assert get_timed_sentences(read_document(tmp_path / "a.vtt", source)) == [
        ("00:01:05", "Host: salt & pepper to taste"),
        ("00:01:10", "Guest: thanks"),
    ]
