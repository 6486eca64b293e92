import pytest

DOCUMENTS = [{"title": "Lamp", "text": "Warm light"}, {"title": "Chair", "text": "Green fabric"}]


@pytest.mark.parametrize("fields", [None, [], {}, iter(())])
def test_titles_are_searched_when_fields_is_empty(make_index, fields):
    hits = make_index(DOCUMENTS, fields=fields).search("lamp", mode="keyword")
    assert [hit.title for hit in hits] == ["Lamp"]


def test_weight_zero_disables_the_title(make_index):
    assert make_index(DOCUMENTS, fields={"title": 0}).search("lamp", correct=False) == []
