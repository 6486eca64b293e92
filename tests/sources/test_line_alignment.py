"""Source lines are compared with those that the generator of each file recorded."""

import json
import random
import re
from dataclasses import replace

import pytest

import simindex
from simindex.line_maps import LineMap
from simindex.sources.documents import convert_to_records
from simindex.sources.line_alignment import align_lines

WORDS = ["setup", "printer", "the", "toner", "café", "лампа", "index", "python"]
# "@" becomes a line of words that ends in its own line number, and "%" one without that number.
MARKDOWN_BLOCKS = [
    "@", "@\n@\n@", "# @", "@\n===", "- @\n- @\n  @", "1. @\n2. @", "> @\n> @", "---", "\n\n",
    "```python\n@\n\n@\n```", "```\n{\n@\n}\n```", "    @\n    @", "<!-- %\n% -->",
    "**%** [%](https://example.com/setup) @\n@", "| % | @ |\n|---|---|\n| % | @ |",
    "[printer]: https://example.com/the/toner", "See [%][printer] &amp; `<b>` @\n@",
    '<div class="setup">\n<p>@</p>\n</div>', "![%](toner.png) @",
]  # fmt: skip
HTML_BLOCKS = [
    "<p>@</p>", "<h2>@</h2>", '<p class="setup"\n>@\n<b>@</b>\n@</p>', "<pre>@\n\n@</pre>", "\n",
    "<ul>\n<li>@\n<li>@</ul>", "<!-- % -->", "<script>\nvar setup = '%';\n</script>",
]  # fmt: skip
RST_BLOCKS = ["@", "@\n@", "@\n" + "=" * 90, "* @\n* @", ".. note::\n\n   @", ".. _label:", "\n"]


def generate_source(blocks, seed, prefix=""):
    rng = random.Random(seed)
    template = prefix + "\n\n".join(rng.choices(blocks, k=25))

    def fill_line(number, line):
        def generate_words(match):
            words = " ".join(rng.choices(WORDS, k=rng.randint(1, 5)))
            return f"{words} L{number}x" if match[0] == "@" else words

        return re.sub("[@%]", generate_words, line)

    return "\n".join(fill_line(*item) for item in enumerate(template.split("\n"), 1)) + "\n"


@pytest.mark.parametrize(
    ("name", "blocks", "prefix"),
    [
        ("a.md", MARKDOWN_BLOCKS, ""),
        ("a.md", MARKDOWN_BLOCKS, "---\ntitle: %\ntags: [%]\n---\n"),
        ("a.mdx", MARKDOWN_BLOCKS[:8], "import Setup from './setup'\n\n"),
        ("a.html", HTML_BLOCKS, "<title>%</title>\n<nav>%\n%</nav>\n"),
        ("a.rst", RST_BLOCKS, ""),
        ("a.txt", RST_BLOCKS, "\n\n"),
        ("a.py", ["def setup():\n    # @\n    return 1", '"""@\n@"""', "\n"], "\n"),
    ],
)
def test_each_marker_is_mapped_to_its_source_line(tmp_path, name, blocks, prefix):
    for seed in range(15):
        newline = "\r\n" if seed % 2 else "\n"
        (tmp_path / name).write_text(
            generate_source(blocks, seed, prefix), "utf-8", newline=newline
        )
        [document] = simindex.read(tmp_path / name)
        markers = list(re.finditer(r"L(\d+)x", document.text))
        assert markers
        offsets = [marker.start() for marker in markers]
        if name != "a.html":  # There, a paragraph is one line of the text.
            offsets = [document.text.rfind("\n", 0, offset) + 1 for offset in offsets]
        actual = list(map(document.line_map.find_line, offsets))
        assert actual == [int(marker[1]) for marker in markers], seed
        lines = list(document.line_map.iter_lines())
        assert [line for _, line in lines] == [document.line_map.find_line(o) for o, _ in lines]


def test_a_repeated_line_and_a_line_without_letters_have_their_own_numbers(tmp_path):
    source = "---\ntitle: Setup\n---\n# Setup\n<!-- Setup -->\n\nSetup\n\n```json\n{\n  1\n}\n```\n"
    (tmp_path / "a.md").write_text(source)
    [document] = simindex.read(tmp_path / "a.md")
    offsets = [match.start() for match in re.finditer(r"\S+", document.text)]
    assert list(map(document.line_map.find_line, offsets)) == [4, 7, 10, 11, 12]


def test_a_notebook_has_the_lines_of_its_json(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": ["# Toner levels\n", "\n", "Plot them by month."]},
        {"cell_type": "code", "source": ["import printers\n", "printers.plot()"], "outputs": []},
    ]
    source = json.dumps({"cells": cells, "nbformat": 4, "metadata": {}}, indent=1)
    (tmp_path / "a.ipynb").write_text(source)
    [document] = simindex.read(tmp_path / "a.ipynb")
    for phrase in "Toner levels", "Plot them", "import printers", "printers.plot":
        line = document.line_map.find_line(document.text.index(phrase))
        assert phrase in source.split("\n")[line - 1]


def test_an_unrelated_text_has_no_lines():
    assert align_lines("Entirely different words", "<p>12345</p>") == b""


def test_the_lines_of_an_edited_text_are_dropped(tmp_path):
    (tmp_path / "a.md").write_text("# Setup\n\n\n\nOpen the lid.")
    [document] = simindex.read(tmp_path / "a.md")
    original, edited = convert_to_records([document, replace(document, text="Open the lid.")])
    assert (LineMap(document.text, original.lines), edited.lines) == (document.line_map, b"")
