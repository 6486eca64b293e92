import importlib
import sys
from io import BytesIO
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import simindex
from simindex import plot
from simindex.errors import InputError, MissingExtraError


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    news = (Path(__file__).parents[1] / "examples/news.txt").read_text("utf-8").splitlines()
    return simindex.build(tmp_path_factory.mktemp("plot") / "news.h5", news, dim=12)


def test_word_map_groups_neighbors_without_overlapping_labels(index):
    [axes] = plot.word_map(index, ["Chicago", "concert"], 4).axes
    positions = {label.get_text(): np.array(label.get_position()) for label in axes.texts}
    neighbors = {
        center: [neighbor.word for neighbor in index.most_similar(center, topn=4)]
        for center in ("chicago", "concert")
    }
    assert set(positions) == set(neighbors).union(*neighbors.values())
    for center, words in neighbors.items():
        for word in words:
            assert (
                min(neighbors, key=lambda other: np.linalg.norm(positions[other] - positions[word]))
                == center
            )
    boxes = [label.get_window_extent() for label in axes.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_flow_line_widths_are_proportional_to_mass(index):
    a, b = "Obama speaks, speaks", "The President greets the press"
    axes, flows = plot.flow(index, a, b).axes[0], index.align(a, b)
    assert [label.get_text() for label in axes.texts] == [
        "obama",
        "speaks",
        "president",
        "greets",
        "press",
    ]
    widths = np.array([line.get_linewidth() for line in axes.lines])
    assert widths / widths.sum() == pytest.approx([flow.mass for flow in flows])
    assert axes.get_title().endswith(f"{index.wmdistance(a, b):.2f}")


def test_labels_are_not_parsed_as_mathtext(tmp_path):
    (vectors := tmp_path / "v.txt").write_text("3 2\n$\\oops$ 1 0\nprice 1 1\ncost 0 1\n")
    index = simindex.build(tmp_path / "a.h5", vectors=vectors)
    figure = plot.word_map(index, "price")
    figure.savefig(BytesIO(), format="png")
    assert "$\\oops$" in [label.get_text() for label in figure.axes[0].texts]


def test_empty_input_is_refused(index):
    with pytest.raises(InputError, match="not 0"):
        plot.word_map(index, [])
    with pytest.raises(InputError, match="no flow"):
        plot.flow(index, "press", "...")


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "simindex.plot")
    with pytest.raises(MissingExtraError, match='"plot" extra'):
        importlib.import_module("simindex.plot")
