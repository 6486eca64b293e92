"""The parser of the search box syntax.

    "new york" pizza -hut +cheap title:review deliv* (cash OR card)

OR binds tighter than the space between clauses, as in web search. No input is a syntax error: open
quotes and parentheses close at the end, and an operator without an operand is dropped.
"""

import dataclasses
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from simindex.analysis.tokenizer import tokenize, tokenize_with_spans
from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern
from simindex.settings import TITLE_FIELD

# Lucene's limit. Each word, phrase and prefix is a clause.
MAX_CLAUSES = 1024
# Far deeper than any typed query, and far below Python's recursion limit.
MAX_NESTING_DEPTH = 32


@dataclass(frozen=True, slots=True)
class Leaf:
    """A `Text` or a `Phrase`. With `prefix`, its last word is unfinished."""

    text: str
    field: str | None = None
    prefix: bool = False

    @property
    def searched_field(self) -> str | None:
        """The name of `field` among the searched fields, where a title has one spelling."""
        return TITLE_FIELD if self.field and self.field.lower() == TITLE_FIELD else self.field

    def is_searched(self, searched_fields: Container[str | None]) -> bool:
        """Return whether this matches indexed words, rather than the value of a stored field."""
        return self.field is None or self.searched_field in searched_fields

    def split_prefix(self) -> tuple[str, str]:
        """Return the finished text and the normalized unfinished word, which may be empty."""
        return split_last_word(self.text) if self.prefix else (self.text, "")


@dataclass(frozen=True, slots=True)
class Text(Leaf):
    """One unquoted chunk as typed, at the character offset `start` of the query."""

    start: int = dataclasses.field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Phrase(Leaf):
    """Words that must be adjacent and in order."""


@dataclass(frozen=True, slots=True)
class Group:
    """A match has all of `must`, one of `should` if it is not empty, and none of `must_not`.

    `plain` has the unmarked clauses, which the search's `match` option makes required or optional.
    """

    must: tuple[Node, ...] = ()
    should: tuple[Node, ...] = ()
    must_not: tuple[Node, ...] = ()
    plain: tuple[Node, ...] = ()


type Node = Text | Phrase | Group
# A sign, which is "+", "-" or "", and the node that it applies to.
type _Clause = tuple[str, Node]

_EMPTY_GROUP = Group()
_QUOTES = '"“”„‟«»＂「」『』'
_SPACE = define_pattern(r"\s*")
# Phones and word processors turn a typed minus into a dash. Two hyphens start an option: --force.
_SIGN = define_pattern(r"(?:\+|[-−–](?!-))(?=[^\s)])")
_FIELD = define_pattern(rf"([^\s():{_QUOTES}]+):\s*")
_PHRASE = define_pattern(rf"[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?(\*?)")
# A straight quote after a digit means inches: 27" monitor.
_CHUNK = define_pattern(rf'(?:[^\s(){_QUOTES}]|(?<=\d)"(?!\w))+')
_OPERATOR = define_pattern(rf"(OR|AND|NOT|\|\|?|&&)(?=[\s(){_QUOTES}]|$)")
_OPERATOR_ALIASES = {"|": "OR", "||": "OR", "&&": "AND"}


def parse_syntax(text: str, field_names: Iterable[str]) -> Group:
    """Return the syntax tree of `text`. `name:` selects a field only if it is in `field_names`."""
    tree = _SyntaxParser(text, field_names).parse_group(None, 0)
    if tree == _EMPTY_GROUP and _OPERATOR.fullmatch(word := text.strip()) and word.isalpha():
        # An operator alone is a word: OR may mean Oregon.
        return Group(plain=(Text(word, start=text.index(word)),))
    return tree


def split_last_word(text: str) -> tuple[str, str]:
    """Return the text before the last word of `text`, and that word in normalized form."""
    tokens = tokenize_with_spans(text)
    if not tokens:
        return text, ""
    word, start, _ = tokens[-1]
    if len(tokens) > 1 and tokens[-2][2] > start:
        return text, ""  # Overlapping character bigrams are never unfinished.
    return text[:start], word


def format_words(text: str, require_all: bool) -> str:
    """Return syntax that can replace one `Text` clause and matches all or any words of `text`."""
    words = [word.lower() if _OPERATOR.fullmatch(word) else word for word in text.split()]
    return f"({' AND '.join(words)})" if require_all and len(words) > 1 else " ".join(words)


class _SyntaxParser:
    """A recursive descent parser."""

    def __init__(self, text: str, field_names: Iterable[str]) -> None:
        self._text = text
        self._position = 0
        self._clause_count = 0
        names = list(field_names) if ":" in text else []
        self._fields = {name.casefold(): name for name in names} | {name: name for name in names}

    def _consume(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return match

    def parse_group(self, field: str | None, depth: int) -> Group:
        """Parse the clauses up to the closing parenthesis or the end of the text."""
        if depth > MAX_NESTING_DEPTH:
            raise InputError(f"the query nests parentheses more than {MAX_NESTING_DEPTH} deep")
        disjunctions: list[list[_Clause]] = []  # each has the operands of an OR, or one clause
        required_indices: set[int] = set()
        operators: set[str] = set()
        while self._consume(_SPACE) and self._position < len(self._text):
            if self._text[self._position] == ")":
                self._position += 1
                if depth:
                    break
            elif operator := self._consume(_OPERATOR):
                operators.add(_OPERATOR_ALIASES.get(operator[1], operator[1]))
            elif clause := self._parse_clause(field, depth):
                if "NOT" in operators:
                    clause = "-", clause[1]
                if "OR" in operators and disjunctions:
                    disjunctions[-1].append(clause)
                else:
                    if "AND" in operators and disjunctions:
                        required_indices |= {len(disjunctions) - 1, len(disjunctions)}
                    disjunctions.append([clause])
                operators.clear()
        return _build_group(disjunctions, required_indices)

    def _parse_clause(self, field: str | None, depth: int) -> _Clause | None:
        """Parse the next chunk, phrase or parenthesized group. Return None if it has no word."""
        sign = self._parse_sign()
        start = self._position
        if (named_field := self._parse_field()) is not None:
            field, sign = named_field, self._parse_sign() or sign
        if self._text.startswith("(", self._position):
            self._position += 1
            group = self.parse_group(field, depth + 1)
            return _build_group_clause(sign, group) if group != _EMPTY_GROUP else None
        leaf: Text | Phrase
        if phrase := self._consume(_PHRASE):
            words = phrase[1].strip()
            leaf = Phrase(words.rstrip("*"), field, bool(phrase[2]) or words.endswith("*"))
        elif chunk := self._consume(_CHUNK):
            # Asterisks on both sides are Markdown emphasis.
            is_prefix = chunk[0].endswith("*") and not chunk[0].startswith("*")
            leaf = Text(chunk[0].rstrip("*"), field, is_prefix, chunk.start())
        else:
            self._position = max(self._position, start + 1)
            return None
        if not tokenize(leaf.text):
            return None
        self._clause_count += 1
        if self._clause_count > MAX_CLAUSES:
            raise InputError(
                f"the query has more than {MAX_CLAUSES:,} words and phrases; "
                "search for a long text without the query syntax"
            )
        return sign, leaf

    def _parse_field(self) -> str | None:
        """Consume `name:` if it names a known field and a value follows, and return the field."""
        match = _FIELD.match(self._text, self._position)
        if not match or self._text[match.end() : match.end() + 1] in ("", ")"):
            return None
        field = self._fields.get(match[1]) or self._fields.get(match[1].casefold())
        if field is not None:
            self._position = match.end()
        return field

    def _parse_sign(self) -> str:
        previous = self._text[self._position - 1 : self._position]
        if previous in ("-", ")", *_QUOTES):  # The hyphen in "wi"-fi or (a)-b is not a sign.
            return ""
        if not (sign := self._consume(_SIGN)):
            return ""
        return "+" if sign[0] == "+" else "-"


def _build_group_clause(sign: str, group: Group) -> _Clause:
    """Return a parenthesized group as a clause. Exclusions alone exclude: a (-b) is a -b."""
    if group.must or group.should or group.plain:
        return sign, group
    excluded = group.must_not[0] if len(group.must_not) == 1 else Group(should=group.must_not)
    return "+" if sign == "-" else "-", excluded


def _is_implicitly_required(node: Node) -> bool:
    """Return whether an unmarked clause must match even with `match="any"`."""
    if isinstance(node, Group):
        return bool(node.must or node.should or node.must_not)
    return isinstance(node, Phrase) or node.field is not None


def _build_group(disjunctions: list[list[_Clause]], required_indices: set[int]) -> Group:
    must: list[Node] = []
    must_not: list[Node] = []
    plain: list[Node] = []
    for index, clauses in enumerate(disjunctions):
        # As in Lucene, an exclusion among the operands of an OR applies to all of them.
        must_not += [node for sign, node in clauses if sign == "-"]
        positive_clauses = [(sign, node) for sign, node in clauses if sign != "-"]
        if len(positive_clauses) > 1:
            must.append(Group(should=tuple(node for _, node in positive_clauses)))
        elif positive_clauses:
            [(sign, node)] = positive_clauses
            is_required = sign or index in required_indices or _is_implicitly_required(node)
            (must if is_required else plain).append(node)
    if len(must) == 1 and isinstance(only := must[0], Group) and only == Group(should=only.should):
        return Group((), only.should, tuple(must_not), tuple(plain))
    return Group(tuple(must), (), tuple(must_not), tuple(plain))
