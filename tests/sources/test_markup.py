"""HTML and Markdown: titles, sections, navigation and front matter."""

import pytest

from simindex.errors import InputError
from tests.sources.files import read_document


@pytest.fixture
def parse_markup(tmp_path):
    def parse_and_check(name, content):
        document = read_document(tmp_path / name, content)
        assert document.origin[:2] == ((tmp_path / name).resolve().as_posix(), False)
        for section in document.sections:
            assert document.text.startswith(section.heading or "", section.start)
        return document

    return parse_and_check


def get_outline(document):
    return [(section.heading, section.anchor) for section in document.sections]


def test_block_elements_are_separated_by_blank_lines(parse_markup):
    html = "<title>T</title><style>p{}</style><p>a <b>b</b>c\n&amp;<br>d<li>e<pre>f\n g</pre>"
    assert parse_markup("a.html", html).text == "T\n\na bc &\nd\n\ne\n\nf\n g"
    markdown = "# T\n*a* [b](http://x)\n`c`\n- d\n- e\n\n| f | g |\n|-|-|\n"
    assert parse_markup("a.md", markdown).text == "T\n\na b\nc\n\nd\n\ne\n\nf\n\ng"


def test_html_headings_start_sections_with_anchors(parse_markup):
    page = parse_markup(
        "a.html",
        """<title>Cafe\u0301s — Town guide</title><p>Before
        <section id=top><span id=x></span><h1>Cafe\u0301s<a class=headerlink href=#top>¶</a></h1>
        <h2 id=own>Own<span><a href=#own>#</a></span></h2><p>The <a href=#op>#</a> sign
        <div class=note><h3>Note</h3><p>Boxed</div>
        <h2><a name=inner></a>Inner<br>name</h2><a name=before></a> <h2>After a target</h2>
        <div id=outer><div><h2>Wrapped</h2></div><p>x<h3>None</h3><h3> </h3></div></section>""",
    )
    assert page.metadata == {"title": "Cafés"}
    assert page.text.startswith("Before\n\nCafés\n\nOwn\n\nThe # sign\n\nNote\n\nBoxed")
    assert get_outline(page) == [
        (None, None),
        ("Cafés", "top"),
        ("Own", "own"),
        ("Inner name", "inner"),
        ("After a target", "before"),
        ("Wrapped", "outer"),
        ("None", None),
    ]


@pytest.mark.parametrize(
    ("markup", "title"),
    [
        ("<title>Site | Page</title><h1>Page</h1>", "Page"),
        ("<title>Page one</title><h1>Page</h1>", "Page one"),
        ("<svg><title>Icon</title></svg><p>a<h1>Page</h1>", "Page"),
        ("<header><h1>Page</h1></header><p>a", "Page"),
        ("<p>a<h2>Part</h2>", None),
    ],
)
def test_html_title_omits_the_site_name(parse_markup, markup, title):
    assert parse_markup("a.html", markup).metadata.get("title") == title


@pytest.mark.parametrize(
    "markup",
    [
        "<header>Site</header><nav>Menu</nav>{}<footer>Legal</footer>",
        "<div role=banner>Site</div><div role=navigation>Menu</div>{}<p role=contentinfo>Legal",
        "<div>Cookies</div><main>{}<nav>Next</nav></main><div>Offers</div>",
        "<div class=navheader>Part I <a href=a>Up</a></div>{}<div class=navfooter>Next</div>",
        "<div class=toc><p>Contents<dl><dt><a href=a>The first chapter</a></dl></div>{}",
        "<aside><a href=a>Other</a></aside>{}<div class=footer>© Us</div>",
        "<a class=skip-link href=#a>Skip</a><ul id=main-menu><li><a href=a>Home</a></ul>{}",
    ],
)
def test_boilerplate_is_removed(parse_markup, markup):
    assert parse_markup("a.html", markup.format("<p>Kept</p>")).text == "Kept"


@pytest.mark.parametrize(
    "markup",
    [
        "<article><header>{}</header></article>",
        "<section><footer>{}</footer></section>",
        "<div id=navigation>{}</div>",
        "<div class=sidebar>{}</div>",
        "<aside>{}</aside>",
        "<main></main>{}",
        "<table><tr class=header><td>{}</table>",
        "<div>" * 3000 + "{}",
    ],
    ids=lambda markup: markup[:20],
)
def test_content_that_resembles_boilerplate_is_kept(parse_markup, markup):
    assert parse_markup("a.html", markup.format("Kept")).text == "Kept"


def test_unclosed_html_elements_are_recovered(parse_markup):
    page = parse_markup("a.html", "<p>a<table><td>b<td>c</table><p><button>d</button>e")
    assert page.text == "a\n\nb\n\nc\n\nd\ne"
    page = parse_markup("a.html", "<h1>Open" + "<p>Some text" * 200)
    assert (page.metadata, page.text[:26]) == ({}, "Open\n\nSome text\n\nSome text")


@pytest.mark.parametrize("name", ["a.xhtml", "a.html"])
def test_xhtml_self_closing_tags_and_cdata_are_parsed(parse_markup, name):
    page = parse_markup(
        name,
        '<?xml version="1.0"?><html><head><title/><script src="k.js"/><style/>'
        "<script>//<![CDATA[\nif (a < b) c();\n//]]></script></head><body><nav/><textarea/>"
        "<p>One<br/><![CDATA[a <b> & c]]></p><iframe src='a/b' /><p>Two</p></body></html>",
    )
    assert page.text == "One\na <b> & c\n\nTwo"


def test_markdown_beyond_the_nesting_limit_is_rejected(parse_markup):
    assert parse_markup("a.md", ">" * 100 + "a").text == "a"
    with pytest.raises(InputError, match="100 levels"):
        parse_markup("a.md", ">" * 100_000 + "a")


def test_markdown_headings_start_sections_with_anchors(parse_markup):
    page = parse_markup(
        "a.md",
        "# The *big* `guide`\n![A cat](c.png) in a <title> tag\n\n```\n# code\n```\n"
        "Set up!\n---\na  \nb\n## Set up!\n## Größe {#size}\n## हिन्दी",
    )
    assert page.metadata == {"title": "The big guide"}
    assert page.text.startswith(
        "The big guide\n\nA cat in a <title> tag\n\n# code\n\nSet up!\n\na\nb\n\n"
    )
    assert get_outline(page) == [
        ("The big guide", "the-big-guide"),
        ("Set up!", "set-up"),
        ("Set up!", "set-up-1"),
        ("Größe", "size"),
        ("हिन्दी", "हिन्दी"),
    ]


@pytest.mark.parametrize(
    ("front_matter", "metadata"),
    [
        ("---\ntitle: 1984\ntags: [a, b]\n---", {"title": "1984", "tags": ["a", "b"]}),
        (
            "---\n# Note\nTitle: A\ndraft: true\nn: 3\nx:\n...",
            {"Title": "A", "draft": True, "n": 3},
        ),
        (
            "---\nlang: no\nv: 1.10\nzip: 0123\nat: 12:30\nday: 2024-03-05\nq: '3'\n---",
            {"lang": "no", "v": "1.10", "zip": "0123", "at": "12:30", "day": "2024-03-05"}
            | {"q": "3", "title": "Head"},
        ),
        ('+++\ntitle = "A"\nday = 2024-03-05\n+++', {"title": "A", "day": "2024-03-05"}),
        ("---\n---", {"title": "Head"}),
    ],
)
def test_front_matter_is_metadata(parse_markup, front_matter, metadata):
    page = parse_markup("a.md", f"{front_matter}\n# Head\nText")
    assert (page.text, page.metadata) == ("Head\n\nText", metadata)


@pytest.mark.parametrize("name", ["a.mdx", "a.MDX", "a.qmd", "a.Rmd", "a.mkd"])
def test_markdown_dialects_have_front_matter(parse_markup, name):
    page = parse_markup(name, "---\naudience: admins\n---\n# Head\nText")
    assert (page.text, page.metadata) == ("Head\n\nText", {"audience": "admins", "title": "Head"})


@pytest.mark.parametrize(
    "block", ["Just some words here", "a: b: some words", "a: &a [some words]\nb: *a"]
)
def test_invalid_front_matter_stays_in_the_text(parse_markup, block):
    assert "some words" in parse_markup("a.md", f"---\n{block}\n---\nText").text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>6</sup> and 10<sup>-3</sup>g", "10^6 and 10^-3 g"),
        ("2<sup>2<sup>n</sup></sup>, 10<sup>1</sup><sup>2</sup>", "2^2^n, 10^12"),
        ("aquifers<sup>a</sup> hold", "aquifers^a hold"),
        ("<sup>1</sup>Smith", "1 Smith"),
        ("100<sup><a href=#n>2</a></sup>, 7<a href=#n><sup>3</sup></a>", "100[2], 7[3]"),
        ("100<sup><a href=#n>[2]</a></sup> end.<sup>4</sup>", "100[2] end.[4]"),
        ("100<a class=footnote-ref role=doc-noteref><sup>2</sup></a>", "100[2]"),
        ("100<a class=footnote-reference>2</a>", "100[2]"),
        ("100<a epub:type=noteref>2</a> <a href=#fn.main>main</a>", "100[2] main"),
        ("10<span class=superscript>6</span> M<sup>c</sup>Coy", "10^6 McCoy"),
        ("21<sup>st</sup> XIX<sup>e</sup> 9 m<sup>2</sup> X<sup>®</sup>", "21st XIXe 9 m2 X®"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, log<sub>2</sub>8", "H2O, 101_2, log2 8"),
        ("10<span style='vertical-align: super'>6</span>", "10^6"),
        ("<del>20</del><ins>15</ins> euros", "20 15 euros"),
        ("5 <font face=Symbol>m</font>g", "5 μg"),
        ("5 <span style='font-family:Symbol'><i>m</i></span>g", "5 μg"),
        ("5 <span style='font-family:Arial,Symbol'>m</span>g", "5 mg"),
        (
            "<math><semantics><mrow><mn>3</mn><mfrac><mn>1</mn><msup><mn>10</mn><mn>6</mn></msup>"
            "</mfrac></mrow><annotation>tex</annotation></semantics></math>",
            "3 1/10^6",
        ),
    ],
)
@pytest.mark.parametrize("tag", ["p", "div", "h1"])
def test_inline_elements_do_not_merge_into_adjacent_text(parse_markup, markup, text, tag):
    assert parse_markup("a.html", f"<{tag}>{markup}</{tag}>").text == text


def test_markdown_footnote_marks_are_bracketed(parse_markup):
    page = parse_markup("a.md", "Pay 100[^b] now.\n\n[^b]: Net of tax.")
    assert page.text == "Pay 100[1] now.\n\n[1] Net of tax."


@pytest.mark.parametrize(
    ("markdown", "outline"),
    [
        ("# Tool [![Build](a.svg)](b) ![Cover](c.svg)", [("Tool", "tool--")]),
        ('# <img src="a.png" alt="Logo"> Tool', [("Tool", "-tool")]),
        ("# ![Tool](logo.png)", [("Tool", "tool")]),
        (
            "# Step\n# Step\n# Step 1\n# Step",
            [("Step", "step"), ("Step", "step-1"), ("Step 1", "step-1-1"), ("Step", "step-2")],
        ),
        ("# A 1\n# A\n# A", [("A 1", "a-1"), ("A", "a"), ("A", "a-2")]),
        ('# Wheels { #whl data-toc-label="A #1" }', [("Wheels", "whl")]),
        ("# Wheels {: .wide #whl }", [("Wheels", "whl")]),
        ('# Wheels {.unnumbered title="#1"}\n# Eggs {-}', [("Wheels", "wheels"), ("Eggs", "eggs")]),
        ("# GET /users/{id}", [("GET /users/{id}", "get-usersid")]),
    ],
)
def test_markdown_headings_match_the_rendered_page(parse_markup, markdown, outline):
    page = parse_markup("a.md", markdown)
    assert (page.metadata["title"], get_outline(page)) == (outline[0][0], outline)


@pytest.mark.parametrize(
    "container",
    [
        '!!! warning "Title"\n\n    The **body**.',
        '???+ note inline end "Title"\n\tThe **body**.',
        '=== "Title"\n\n    !!! note\n\n        The **body**.',
        '1. Title\n\n    !!! note ""\n\n        The **body**.',
        "!!! note 'Title'\n    The **body**.\n{: .wide }",
        "Title\n\n:   The **body**.",
        ":::tip Title\nThe **body**.\n:::",
        ":::tip[Title]\nThe **body**.\n:::",
        "::: {.callout-note}\nTitle\n\nThe **body**.\n:::",
        "/// note | Title\nThe **body**.\n///",
        "```{admonition} Title\nThe **body**.\n```",
        "> [!NOTE]\n> Title\n>\n> The **body**.",
        "> [!tip]- Title\n> The **body**{ .red }.",
        '{% tab title="Title" %}\nThe **body**.\n{% endtab %}',
    ],
)
def test_markdown_container_is_read_as_prose(parse_markup, container):
    page = parse_markup("a.md", f"Before\n\n{container}\n\nAfter")
    assert page.text == "Before\n\nTitle\n\nThe body.\n\nAfter"


@pytest.mark.parametrize(
    "template",
    [
        "````\n```\n{}\n{}\n````",
        "    ```\n    {}\n    {}",
        "!!! a\n\n    ~~~\n    ```\n    {}\n    {}\n    ~~~",
    ],
)
def test_container_syntax_in_a_code_block_is_unchanged(parse_markup, template):
    page = parse_markup("a.md", template.format("!!! note", "    **a**"))
    assert page.text == "```\n!!! note\n    **a**"


@pytest.mark.parametrize("line", ["??? what is this", "::: package.module", ":smile: yes"])
def test_text_that_resembles_a_container_keeps_its_words(parse_markup, line):
    assert parse_markup("a.md", f"Before\n{line}").text.endswith(line.lstrip("?: "))
