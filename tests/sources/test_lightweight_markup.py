"""reStructuredText, AsciiDoc and MDX: their text, and their prose at unchanged offsets."""

import random
import re

import pytest
from docutils import core, nodes

from simindex.sources.formats.asciidoc import mask_asciidoc
from simindex.sources.formats.mdx import mask_mdx
from simindex.sources.formats.rst import mask_rst
from tests.sources.files import get_outline, read_document, write_file

RST = """\
=========
 Printers
=========

.. a comment
   on two lines

.. |brand| replace:: *Acme*
.. _vendor: https://example.org/drivers

Install the |brand| **driver** from the vendor_ or `a mirror
<https://example.org/mirror>`_, as in :pep:`8`. Then run::

    lpadmin --enable *all*

Paper jams
``````````

- Open the ``rear_door``.
- Pull the sheet
  gently.

toner
    Black powder.

.. note:: Unplug it
   first.

.. code:: python
   :class: wide

   reset(tray)

+-------+-----------+
| Tray  | Holds two |
|       | reams     |
+-------+-----------+

=====  ======
Model  Weight
=====  ======
Mini   light
=====  ======

Drivers & 2 tools
`````````````````

>>> print_page()
done
"""

ASCIIDOC = """\
= Printers
:audience: admins
:brand: Acme

// a comment
Install the {brand} *driver* from https://example.org/mirror[a mirror], \
10^6^ times.footnote:[Or less.]

[[jams]]
== Paper jams

* Open the `rear_door`.
* See <<jams,this __very__ part>>.

toner:: Black powder.

.Resetting
[source,python]
----
== reset(*tray*)
----

////
a block comment
////

image::tray.png[]

|===
|Tray |Holds two
reams
|===

== Paper size

 lpadmin --size

Paper size
----------

Last words.
"""

MDX = """\
---
title: Printers
audience: admins
---

import Tabs from '@theme/Tabs';
export const sizes = {
  a4: {width: 210},

  a5: {width: 148},
};

## Linux {#linux-setup}

{/* it's a comment */}

<Tabs values={[{a: 1 > 0}]}>
    <Tab title="Debian"
         value="deb">
        Unpack the **archive** with `tar <file> {x}`.

        ```js
        import tray from "tray";
        ```
    </Tab>
</Tabs>

import duties are <Highlight color="red">low</Highlight>{props.suffix}.
"""


def find_words(text):
    return re.findall(r"[^\W_]+", text)


def test_rst_has_the_words_and_sections_that_docutils_finds(tmp_path):
    tree = core.publish_doctree(RST, settings_overrides={"doctitle_xform": False})
    for node in list(tree.findall(nodes.Invisible)):
        node.parent.remove(node)
    document = read_document(tmp_path / "a.rst", RST)
    assert find_words(document.text) == find_words(tree.astext())
    sections = tree.findall(nodes.section)
    assert get_outline(document) == [(node[0].astext(), node["ids"][0]) for node in sections]
    assert document.metadata == {"title": "Printers"}
    assert "Install the Acme driver from the vendor or a mirror, as in PEP 8." in document.text
    assert "\n\nHolds two\nreams\n\n" in document.text


def test_rst_reads_sphinx_markup_and_leading_fields(tmp_path):
    source = (
        ":audience: admins\n\nAPI\n===\n\n.. toctree::\n\n   other\n\n"
        ".. function:: scan(*pages)\n   :noindex:\n\n"
        "   See :ref:`the guide <guide>` and :func:`~copy`, 10\\ :sup:`6` times [1]_.\n\n"
        "   :param pages: The sheets.\n\n.. [1] A footnote.\n"
    )
    document = read_document(tmp_path / "a.rst", source)
    assert document.metadata == {"audience": "admins", "title": "API"}
    assert document.text.split("\n\n") == [
        *("API", "scan(*pages)", "See the guide and copy, 10^6 times ."),
        *("param pages", "The sheets.", "A footnote."),
    ]


@pytest.mark.parametrize(
    ("name", "directive"),
    [
        ("a.rst", ".. include:: {}"),
        ("a.rst", ".. literalinclude:: {}"),
        ("a.rst", ".. raw:: html\n   :file: {}"),
        ("a.rst", ".. csv-table::\n   :file: {}"),
        ("a.adoc", "include::{}[]"),
    ],
)
def test_no_directive_reads_a_file(tmp_path, name, directive):
    source = f"Before\n\n{directive.format(write_file(tmp_path / 'b.txt', 'secret'))}\n\nAfter"
    assert read_document(tmp_path / name, source).text == "Before\n\nAfter"


def test_substitutions_do_not_expand_recursively(tmp_path):
    source = ":a: {b}{b}\n:b: {a}{a}\n\n{a}"
    assert read_document(tmp_path / "a.adoc", source).text == "{b}{b}"


def test_asciidoc(tmp_path):
    document = read_document(tmp_path / "a.adoc", ASCIIDOC)
    assert document.metadata == {"audience": "admins", "brand": "Acme", "title": "Printers"}
    assert get_outline(document)[1:] == [
        ("Paper jams", "jams"),
        ("Paper size", "_paper_size"),
        ("Paper size", "_paper_size_2"),
    ]
    assert document.text.split("\n\n") == [
        *("Printers", "Install the Acme driver from a mirror, 10^6 times. (Or less.)"),
        *("Paper jams", "Open the rear_door.", "See this very part.", "toner", "Black powder."),
        *("Resetting", "== reset(*tray*)", "Tray", "Holds two\nreams"),
        *("Paper size", "lpadmin --size", "Paper size", "Last words."),
    ]


def test_mdx(tmp_path):
    document = read_document(tmp_path / "a.mdx", MDX)
    assert document.metadata == {"title": "Printers", "audience": "admins"}
    assert get_outline(document) == [("Linux", "linux-setup")]
    assert document.text.split("\n\n") == [
        *("Linux", "Debian", "Unpack the archive with tar <file> {x}."),
        *('import tray from "tray";', "import duties are low."),
    ]


@pytest.mark.parametrize(
    ("mask", "source", "expected"),
    [
        (
            mask_rst,
            RST,
            "Printers Install the driver from the vendor or a mirror as in Then run Paper jams "
            "Open the Pull the sheet gently toner Black powder Unplug it first "
            "Tray Holds two reams Model Weight Mini light Drivers 2 tools",
        ),
        (
            mask_asciidoc,
            ASCIIDOC,
            "Printers Install the driver from a mirror 10 times Or less Paper jams Open the See "
            "this very part toner Black powder Resetting Tray Holds two reams Paper size "
            "Paper size Last words",
        ),
        (
            mask_mdx,
            MDX.partition("\n\n")[2],
            "Linux linux setup Unpack the archive with tar file x import duties are low",
        ),
    ],
    ids=["rst", "asciidoc", "mdx"],
)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_mask_keeps_only_prose(mask, source, expected, line_ending):
    assert find_words(mask(source.replace("\n", line_ending))) == expected.split()


@pytest.mark.parametrize(
    ("name", "mask", "source"),
    [("a.rst", mask_rst, RST), ("a.adoc", mask_asciidoc, ASCIIDOC), ("a.mdx", mask_mdx, MDX)],
    ids=["rst", "asciidoc", "mdx"],
)
def test_shuffled_markup_is_read_and_masked_at_unchanged_offsets(tmp_path, name, mask, source):
    generator, tokens = random.Random(0), re.findall(r"\s+|\S+", source)
    for _ in range(100):
        text = "".join(generator.choices(tokens, k=60)) + "\n\nend"
        for original, masked in zip(text, mask(text), strict=True):
            assert masked == original or (masked in " _" and original != "\n")
        document = read_document(tmp_path / name, f"start\n\n{text}")
        assert document.text.startswith("start")
        for section in document.sections:
            assert document.text.startswith(section.heading or "", section.start)
