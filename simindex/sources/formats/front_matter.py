"""The YAML or TOML front matter of a Markdown file."""

import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.values import NESTING_MESSAGE, normalize_row

_OPENING_FENCE = define_pattern(r"\s*(---|\+\+\+)[ \t]*\n")
_CLOSING_FENCE = define_pattern(r"^(?:---|\+\+\+|\.\.\.)[ \t]*$", re.MULTILINE)
# A block that does not start with a key is text between two horizontal rules.
_FIRST_KEY = define_pattern(
    r"(?:#.*\n|[ \t]*\n)*+(?:[\w\"'.-]+(?: [\w\"'.-]+)? *[:=]|\[\w+\]\n|\Z)"
)
_LITERALS = {"true": True, "false": False, "null": None, "~": None, "": None}
_ROUND_TRIP_NUMBER = define_pattern(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]{0,14}[1-9]|\.0)?")


def split_front_matter(
    markdown: str, add_note: Callable[[str], None]
) -> tuple[dict[str, Any], str]:
    """Return the metadata and the body. Front matter with invalid syntax stays in the body."""
    import yaml

    opening = _OPENING_FENCE.match(markdown)
    closing = opening and _CLOSING_FENCE.search(markdown, opening.end())
    if not opening or not closing:
        return {}, markdown
    block, body = markdown[opening.end() : closing.start()], markdown[closing.end() :]
    if not _FIRST_KEY.match(block):
        return {}, markdown
    try:
        metadata = tomllib.loads(block) if opening[1] == "+++" else _parse_yaml(block)
        if not isinstance(metadata, dict):
            return {}, markdown if block.strip() else body
        for key, value in metadata.items():
            if key.casefold() == "title" and isinstance(value, int | float):
                metadata[key] = str(value)
        return normalize_row(metadata), body
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        add_note(f"its front matter was read as text: {' '.join(str(error).split())}")
        return {}, f"{block}\n{body}"


def _parse_yaml(block: str) -> Any:
    """Use the event API: PyYAML's loaders convert `no` to False, 1.10 to 1.1 and 12:30 to 750."""
    import yaml

    events = yaml.parse(block, yaml.CBaseLoader)
    root_event = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    return root_event and _construct_node(root_event, events, {}, 0)


def _construct_node(
    event: Any, events: Iterator[Any], scalars_by_anchor: dict[str, Any], depth: int
) -> Any:
    import yaml

    if isinstance(event, yaml.ScalarEvent):
        value = event.value if event.style else _convert_plain_scalar(event.value)
        scalars_by_anchor[event.anchor or ""] = value
        return value
    if isinstance(event, yaml.AliasEvent):
        # Aliases of collections are rejected, because they allow exponential expansion.
        if event.anchor not in scalars_by_anchor:
            raise ValueError(f"the alias *{event.anchor} does not refer to a scalar")
        return scalars_by_anchor[event.anchor]
    if depth >= limits.MAX_NESTING_DEPTH:
        raise ValueError(NESTING_MESSAGE)
    items = []
    while not isinstance(child_event := next(events), yaml.CollectionEndEvent):
        items.append(_construct_node(child_event, events, scalars_by_anchor, depth + 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    return dict(zip(map(str, items[::2]), items[1::2], strict=True))


def _convert_plain_scalar(text: str) -> Any:
    """Convert `text` to a number only if formatting that number gives `text` again."""
    if number := _ROUND_TRIP_NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _LITERALS.get(text.lower(), text)
