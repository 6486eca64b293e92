import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED = {
    "ticket_search.py": ["did you mean: printer offline", "T-7  [facilities]", "T-10", "T-15"],
    "spelling_service.py": ["Scanner XR-200 forgot my password", "['invoice']", "['printer'"],
    "route_tickets.py": ["refund? -> finance", "password -> it", "cold -> facilities"],
    "search_service.py": ["'printer', 'hits': [{'id': 'T-7'", "[{'id': 'T-15'", "n=0 400"],
    "find_duplicates.py": ["T-1, T-9", "T-3, T-12", "T-5, T-10", "may repeat T-11"],
    "compare_measures.py": ["obama -> president", "media -> press", "illinois -> chicago"],
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example_prints_expected_output(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    namespace = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    output = capsys.readouterr().out
    assert [part for part in EXPECTED[name] if part not in output] == []
    if name == "compare_measures.py":
        distance, query = namespace["index"].wmdistance, namespace["QUERY"]
        assert distance(query, namespace["NEAR"]) < distance(query, namespace["FAR"])
