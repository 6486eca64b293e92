"""Near-duplicates, compared with a brute-force reference."""

import numpy as np
import pytest

from simindex.analytics import set_join
from tests.corpora import (
    generate_topical_texts,
    get_integer_ids,
    get_scores,
    make_numbered_documents,
)


@pytest.fixture(scope="module", params=[(15, 6), (60, 12), (300, 40)], ids=str)
def corpus(request, make_index):
    """An index with truncated copies of its texts, and the cosines of all their word sets."""
    word_count, max_length = request.param
    texts = generate_topical_texts(250, word_count, 3, max_length)
    texts += [text.split(" ", number % 4)[-1] for number, text in enumerate(texts[:150])]
    index = make_index(make_numbered_documents(texts), dim=2, min_count=1)
    incidence = np.array([np.isin(index.words[:], text.split()) for text in texts], float)
    return index, incidence @ incidence.T / np.sqrt(np.outer(incidence.sum(1), incidence.sum(1)))


def group_by_brute_force(cosines, threshold, rows, leaders=None):
    groups = {leader: [leader] for leader in leaders or ()}
    for row in rows:
        best = max(groups, key=lambda leader: cosines[row, leader].round(9), default=None)
        if best is not None and cosines[row, best] >= threshold - 1e-9:
            groups[best].append(row)
        elif leaders is None:
            groups[row] = [row]
    return sorted((rows for rows in groups.values() if len(rows) > 1), key=len, reverse=True)


@pytest.mark.parametrize(
    ("options", "rows", "leaders"),
    [
        ({}, range(400), None),
        ({"where": {"n": {"gte": 100}}}, range(100, 400), None),
        ({"against": {"n": {"gte": 250}}}, range(250), range(250, 400)),
        ({"where": {"n": {"lt": 90}}, "against": {"n": {"lt": 300}}}, range(90), range(90, 300)),
    ],
)
@pytest.mark.parametrize("threshold", [0.01, 0.5, 0.6, 0.75, 0.9, 1])
def test_groups_equal_brute_force(corpus, threshold, options, rows, leaders):
    index, cosines = corpus
    groups = index.duplicates(threshold, **options)
    assert list(map(get_integer_ids, groups)) == group_by_brute_force(
        cosines, threshold, rows, leaders
    )
    for group in groups:
        assert get_scores(group) == pytest.approx(cosines[int(group[0].id), get_integer_ids(group)])


@pytest.mark.parametrize("leader_count", [None, 20_000])
@pytest.mark.parametrize("template_size", [5, 8, 19])
def test_lines_from_one_template_take_linear_time(monkeypatch, template_size, leader_count):
    calls, assign = [], set_join._assign_batch
    monkeypatch.setattr(
        set_join, "_assign_batch", lambda *arguments: calls.append(1) or assign(*arguments)
    )
    words = np.tile(np.arange(template_size + 1, dtype=np.int32), (40_000, 1))
    words[:, -1] += np.arange(40_000)
    leaders, _ = set_join.assign_leaders(
        words.ravel(), np.full(40_000, template_size + 1), 0.9, leader_count
    )
    assert np.count_nonzero(leaders == 0) == (
        1 if template_size < 9 else 20_001 if leader_count else 40_000
    )
    assert len(calls) == 1  # All pairs would take 800 million steps, and therefore many calls.


def test_case_punctuation_and_order_are_ignored(make_index):
    index = make_index(["Printer is offline!", "reset it", "", "is printer offline", "..."])
    assert list(map(get_integer_ids, index.duplicates(1))) == [[0, 3]]
