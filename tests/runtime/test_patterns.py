import re

import pytest

from simindex.runtime.patterns import define_pattern, define_unicode_pattern


def test_a_pattern_is_compiled_on_first_use():
    pattern = define_pattern("(")
    with pytest.raises(re.PatternError):
        pattern.match("")


def test_flags_and_unicode_properties_apply():
    assert define_pattern("[a-z]+", re.IGNORECASE).findall("Ab cD") == ["Ab", "cD"]
    assert define_unicode_pattern(r"(?V1)[\p{L}--\p{Greek}]+").findall("aβé") == ["a", "é"]
