"""Runs the command line in this process, with its output piped."""

import csv
import json
from io import StringIO

import pytest
from click.testing import CliRunner

from simindex.cli import main


def run_command(*arguments, input=None, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def read_rows(*arguments, **options):
    return list(csv.reader(StringIO(run_command(*arguments, **options).stdout), "excel-tab"))


def read_json(*arguments, **options):
    lines = run_command(*arguments, "--json", **options).stdout.splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]
