import csv
import json
import random
from io import StringIO

import pytest

from simindex.cli.output import CommandResult, HighlightedText, print_result

FORMULAS = ["=1+1", "+A1", "-2+3", "- item", "@SUM(A1)", "  =1", '"=1+1"', "＝1", "-1e1+A1"]


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_escaped_in_a_pipe_but_not_in_json(text, capsys):
    result = CommandResult({"text": text}, (), [(text, HighlightedText(text), [text, "b"])])
    print_result(result, False, text)
    assert capsys.readouterr().out == f"'{text}\t'{text}\t'{text}\t'{text}, b\n"
    print_result(result, True)
    assert json.loads(capsys.readouterr().out) == {"text": text}


def test_numbers_and_plain_text_are_piped_unchanged(capsys):
    print_result(CommandResult({}, (), [(-0.5, -3, "-12.5", None, "a=b", 'say "hi"')]), False)
    assert capsys.readouterr().out == '-0.500\t-3\t-12.5\t-\ta=b\tsay "hi"\n'


def test_csv_reader_recovers_every_piped_row(capsys):
    rng = random.Random(0)
    rows = [
        ["".join(rng.choices('""\' ,a\\\t\n\r', k=rng.randrange(5))) for _ in range(3)]
        for _ in range(300)
    ]
    print_result(CommandResult({}, (), rows), False, '"query')
    escapes = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})
    expected = [['"query', *(cell.translate(escapes) for cell in row)] for row in rows]
    assert list(csv.reader(StringIO(capsys.readouterr().out), "excel-tab", strict=True)) == expected
