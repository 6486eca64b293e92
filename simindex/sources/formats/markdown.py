"""The parser for Markdown, which renders it to HTML and extracts the blocks of that."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    collapse_whitespace,
    find_leading_heading,
)
from simindex.sources.formats.front_matter import split_front_matter
from simindex.sources.formats.html import INVISIBLE_TAGS, LINE_BREAK, extract_html_blocks
from simindex.sources.formats.inline import WORD_BOUNDARY
from simindex.sources.formats.markdown_containers import unwrap_containers

# If unclosed, as in "use the <title> tag", these elements would swallow the rest of the file.
_SWALLOWING_TAG = define_pattern(
    rf"<({INVISIBLE_TAGS.replace(',', '|')}|nav|header|footer|main|textarea|select|plaintext|xmp)"
    r"(?=[\s>])",
    re.IGNORECASE,
)
_PARAGRAPH = define_pattern(r"<(?:p|li|dd)>(?:[^<]++|<(?!/?(?:p|li|dd|pre|ul|ol)\b))*+")
_CONTAINER_TAG = define_pattern(r"<(/?)(?:blockquote|[dou]l)\b")
_IMAGE = define_pattern(r'<img src="[^"]*" alt="([^"]*)"(?: title="[^"]*")? />')
_HEADING = define_pattern(r"<h[1-6]\b[^<>]*+>((?:[^<]++|<(?!/?h[1-6]\b))*+)")
_IMAGE_TAG = define_pattern(r"<img\b[^<>]*+>")
_TAG = define_pattern(r"<[^<>]*+>")
# U+FFFC OBJECT REPLACEMENT CHARACTER. It keeps the spaces around an image, which GitHub's slug has.
_IMAGE_PLACEHOLDER = "\ufffc"
_FOOTNOTE_LABEL = define_pattern(r'<sup class="footnote-definition-label">(\d+)</sup>\s*(<p>)?')
# The attribute list of Python-Markdown, kramdown and Pandoc: {#id .class key="value"}.
_ATTRIBUTE = r"""(?:[#.][^\s{}"]++|[\w-]++=(?:"[^"]*+"|'[^']*+'|[^\s{}]++)|-)"""
_ATTRIBUTE_LIST = rf"\{{(?::|/\*)? *+(?:{_ATTRIBUTE} *+)++(?:\*/)?\}}"
_HEADING_ATTRIBUTES = define_pattern(rf"{_ATTRIBUTE_LIST}\Z")
_INLINE_ATTRIBUTES = define_pattern(rf"(</a>|</code>|</em>|</strong>| />){_ATTRIBUTE_LIST}")
_EXPLICIT_ID = define_pattern(r"""(?:[^#"']|"[^"]*"|'[^']*')*+#([^\s{}*]+)""")


def parse_markdown(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    markdown = "".join(context.limit_size(text_blocks, limits.MAX_MARKDOWN_SIZE))
    limits.check_tree_memory(context.name, markdown, "\n", limits.BYTES_PER_MARKDOWN_LINE)
    metadata, body = split_front_matter(markdown, context.add_note)
    blocks = extract_markdown_blocks(body, context.name, with_slugs=True)
    builder = DocumentBuilder(metadata)
    builder.set_default_title(find_leading_heading(blocks))
    builder.add_blocks(blocks)
    return builder.build_document()


def extract_markdown_blocks(markdown: str, name: str, with_slugs: bool = False) -> list[Block]:
    """If `with_slugs`, a heading without an explicit anchor gets GitHub's slug."""
    return list(_assign_anchors(extract_html_blocks(_render_html(markdown, name)), with_slugs))


def _render_html(markdown: str, name: str) -> str:
    import pyromark

    flags = pyromark.Options
    options = flags.ENABLE_TABLES | flags.ENABLE_STRIKETHROUGH | flags.ENABLE_TASKLISTS
    options |= flags.ENABLE_FOOTNOTES
    # The parser would also take an emoji code such as ":smile:" for a definition.
    if "\n: " in markdown:
        options |= flags.ENABLE_DEFINITION_LIST
    markup = pyromark.html(unwrap_containers(markdown), options=options)
    # The HTML parser's time is quadratic in the nesting depth.
    depths = accumulate(-1 if slash else 1 for slash in _CONTAINER_TAG.findall(markup))
    if max(depths, default=0) > limits.MAX_NESTING_DEPTH:
        raise limits.LimitError(
            f"{name} nests more than {limits.MAX_NESTING_DEPTH} levels deep; flatten it"
        )
    markup = _PARAGRAPH.sub(_preserve_line_breaks, markup)
    markup = _FOOTNOTE_LABEL.sub(r"\2[\1] ", markup)
    if ">{" in markup:
        markup = _INLINE_ATTRIBUTES.sub(r"\1", markup)
    if "<img" in markup:
        markup = _HEADING.sub(_replace_heading_images, markup)
        markup = _IMAGE.sub(rf"{WORD_BOUNDARY}\1{WORD_BOUNDARY}", markup)
    return _escape_unclosed_tags(markup)


def _replace_heading_images(heading: re.Match[str]) -> str:
    """Omit the alt text of badges and icons. A heading that is only a logo keeps it."""
    markup, image_count = _IMAGE_TAG.subn(_IMAGE_PLACEHOLDER, heading[0])
    return heading[0] if image_count == 1 and not _TAG.sub("", heading[1]).strip() else markup


def _preserve_line_breaks(paragraph: re.Match[str]) -> str:
    """Keep the source lines of a paragraph, for split="line"."""
    return paragraph[0].replace("<br />\n", "\n").replace("\n", LINE_BREAK)


def _escape_unclosed_tags(markup: str) -> str:
    open_counts = Counter(map(str.lower, _SWALLOWING_TAG.findall(markup)))
    unclosed_tags = {
        tag for tag, count in open_counts.items() if markup.lower().count(f"</{tag}") < count
    }
    if not unclosed_tags:
        return markup
    return _SWALLOWING_TAG.sub(
        lambda match: f"&lt;{match[1]}" if match[1].lower() in unclosed_tags else match[0], markup
    )


def _assign_anchors(blocks: list[Block], with_slugs: bool) -> Iterator[Block]:
    """Set the anchors of headings, and remove attribute lists and image placeholders."""
    repeat_counts: dict[str, int] = {}
    for block in blocks:
        if not isinstance(block, Heading):
            yield block.replace(_IMAGE_PLACEHOLDER, "")
            continue
        text, anchor = block.text, block.anchor
        if attributes := _HEADING_ATTRIBUTES.search(text):
            text = text[: attributes.start()].rstrip()
            if explicit_id := _EXPLICIT_ID.match(attributes[0]):
                anchor = explicit_id[1]
        slug = _reserve_slug(text, repeat_counts) if with_slugs else None
        if text := collapse_whitespace(text.replace(_IMAGE_PLACEHOLDER, "")):
            yield block._replace(text=text, anchor=anchor or slug or None)


def _reserve_slug(text: str, repeat_counts: dict[str, int]) -> str:
    """Return a slug that is not yet a key of `repeat_counts`, and add it."""
    import regex  # Unlike that of `re`, its \w matches the vowel signs of Indic scripts.

    slug = base_slug = str(regex.sub(r"[^\w -]", "", text.lower())).replace(" ", "-")
    while slug in repeat_counts:
        repeat_counts[base_slug] += 1
        slug = f"{base_slug}-{repeat_counts[base_slug]}"
    repeat_counts[slug] = 0
    return slug
