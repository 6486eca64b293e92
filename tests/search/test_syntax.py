"""The parser of the query syntax."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex.errors import InputError
from simindex.search.query.syntax import (
    MAX_CLAUSES,
    MAX_NESTING_DEPTH,
    Group,
    Phrase,
    Text,
    parse_syntax,
)

FIELDS = ["Title", "brand"]


def format_tree(node):
    """Return a tree as text, with + for must, | for should and - for must_not."""
    if isinstance(node, Group):
        signs = {"+": node.must, "|": node.should, "-": node.must_not, "": node.plain}
        clauses = (sign + format_tree(child) for sign, nodes in signs.items() for child in nodes)
        return f"({' '.join(clauses)})"
    text = f"<{node.text}>" if isinstance(node, Phrase) else node.text
    return (f"{node.field}=" if node.field else "") + text + "…" * node.prefix


def test_each_clause_type_is_parsed():
    assert parse_syntax('"new york" pizza -hut +cheap title:review deliv*', FIELDS) == Group(
        must=(Phrase("new york"), Text("cheap"), Text("review", "Title")),
        must_not=(Text("hut"),),
        plain=(Text("pizza"), Text("deliv", prefix=True)),
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("a OR b OR c", "(|a |b |c)"),
        ('x "a b" OR c', "(|<a b> |c x)"),
        ("a OR b c | d", "(+(|a |b) +(|c |d))"),
        ("x (a OR b)", "(|a |b x)"),
        ("(a b) OR c", "(|(a b) |c)"),
        ("a or b and c", "(a or b and c)"),
        ("a AND b c NOT d", "(+a +b -d c)"),
        ("a AND NOT b", "(+a -b)"),
        ("a -(b OR c)", "(-(|b |c) a)"),
        ("a (-b)", "(-b a)"),
        ("a -(-b -c)", "(|b |c a)"),
        ("a OR -b", "(-b a)"),
        ('BRAND:"a b" -brand:c brand:-d', "(+brand=<a b> -brand=c -brand=d)"),
        ("title:(a OR b*)", "(|Title=a |Title=b…)"),
        ("title: a", "(+Title=a)"),
        ("note:a http://x.org/y 10:30 std::map", "(note:a http://x.org/y 10:30 std::map)"),
        ("a title:", "(a title:)"),
        ("“a b” „c d“ «e»", "(+<a b> +<c d> +<e>)"),
        ('"new yo"* "los an*"', "(+<new yo>… +<los an>…)"),
        ('a "b c', "(+<b c> a)"),
        ('27" monitor', '(27" monitor)'),
        ("a - b + c -", "(a b c)"),
        ("wi-fi c++ --force –x", "(-x wi-fi c++ --force)"),
        ("OR a OR", "(a)"),
        ("OR", "(OR)"),
        (") a (b", "(a (b))"),
        ("**bold** *", "(**bold)"),
        ('"" () -"" ?', "()"),
    ],
)
def test_query_parses_to_expected_tree(query, expected):
    assert format_tree(parse_syntax(query, FIELDS)) == expected


def get_leaves(node):
    if not isinstance(node, Group):
        return [node]
    children = node.must + node.should + node.must_not + node.plain
    assert children, "only the whole query may be an empty group"
    return [leaf for child in children for leaf in get_leaves(child)]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*'()"“-+*: ', " x ", " OR ", " NOT ", " title:"]), max_size=20))
def test_any_input_parses_without_losing_a_word(pieces):
    query = "".join(pieces)
    tree = parse_syntax(query, FIELDS)
    leaf_text = "" if tree == Group() else "".join(leaf.text for leaf in get_leaves(tree))
    assert leaf_text.count("x") == query.count("x")
    for leaf in get_leaves(tree) if leaf_text else ():
        assert not isinstance(leaf, Text) or query.startswith(leaf.text, leaf.start)


def test_clause_and_depth_limits_are_enforced():
    assert len(parse_syntax("a " * MAX_CLAUSES, []).plain) == MAX_CLAUSES
    with pytest.raises(InputError, match="more than 1,024 words"):
        parse_syntax("a " * (MAX_CLAUSES + 1), [])
    assert get_leaves(parse_syntax("(" * MAX_NESTING_DEPTH + "a", [])) == [Text("a")]
    with pytest.raises(InputError, match="more than 32 deep"):
        parse_syntax("(" * 50_000, [])
