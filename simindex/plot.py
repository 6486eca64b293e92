"""Visualizations of an index. Each function returns a matplotlib figure."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from simindex.analysis.tokenizer import normalize, tokenize
from simindex.errors import InputError, MissingExtraError
from simindex.index import Index
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import limit_blas_threads
from simindex.settings import validate_int, validate_strings

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox
except ImportError as cause:
    raise MissingExtraError.for_extra("plot", "plotting") from cause

# More labels than this are illegible.
MAX_WORDS = 200


def word_map(index: Index, words: str | Iterable[str], topn: int = 8) -> Figure:
    """Plot words with their neighbors, so that 2-D distances approximate the vectors' distances.

    Args:
        index: An open index.
        words: One or several words.
        topn: The number of neighbors per word.
    """
    requested_words = [words] if isinstance(words, str) else validate_strings("words", words)
    centers = list(dict.fromkeys(map(normalize, requested_words)))
    if len(centers) > MAX_WORDS:
        raise InputError(f"a map shows 2 to {MAX_WORDS} words with neighbors, not {len(centers)}")
    topn = min(validate_int("topn", topn, 1), MAX_WORDS)  # More would fail the check below.
    neighbors = {
        word: [neighbor.word for neighbor in index.most_similar(word, topn=topn)]
        for word in centers
    }
    groups = {word: group_id for group_id, word in enumerate(centers)}
    for center, center_neighbors in neighbors.items():
        groups |= {word: groups[center] for word in center_neighbors if word not in groups}
    if not 2 <= len(groups) <= MAX_WORDS:
        raise InputError(f"a map shows 2 to {MAX_WORDS} words with neighbors, not {len(groups)}")
    points = dict(
        zip(groups, _project_to_2d(np.array(list(map(index.vector, groups)))), strict=True)
    )
    scale = max(1.0, (len(groups) / 50) ** 0.5)
    figure = Figure(figsize=(9 * scale, 5.5 * scale))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.margins(0.12, 0.08)
    colors = {word: f"C{group}" for word, group in groups.items()}
    axes.update_datalim(list(points.values()))
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    occupied_boxes: list[Bbox] = []
    for word, point in points.items():
        style = {"size": 13, "weight": "bold"} if word in neighbors else {"size": 10}
        background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        label = _draw_label(
            axes, point, word, ha="center", color=colors[word], bbox=background, **style
        )
        occupied_boxes.append(_resolve_overlap(axes, label, occupied_boxes))
        points[word] = label.get_position()
    for center, center_neighbors in neighbors.items():
        for word in center_neighbors:
            line = np.transpose([points[center], points[word]])
            axes.plot(*line, color=colors[center], alpha=0.25, linewidth=1)
    return figure


def flow(index: Index, a: str, b: str, *, idf: bool = False, stop_words: bool = False) -> Figure:
    """Plot the flow of `index.wmdistance(a, b)`: line width shows mass, and color shows cost.

    Args:
        index: An open index.
        a: The source text.
        b: The target text.
        idf: Weight words by inverse document frequency.
        stop_words: Include stop words.
    """
    flows = index.align(a, b, idf=idf, stop_words=stop_words)
    if not flows:
        raise InputError("a and b must each contain a word, or there is no flow to draw")
    left = _assign_heights([transfer.source for transfer in flows], a)
    right = _assign_heights([transfer.target for transfer in flows], b)
    if (row_count := max(len(left), len(right))) > MAX_WORDS:
        raise InputError(f"a flow shows up to {MAX_WORDS} words of a text, not {row_count}")
    figure = Figure(figsize=(7, 1.8 + 0.45 * row_count), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 1), ylim=(-1, 0))
    axes.set_axis_off()
    # Unit vectors are √2 apart when they are unrelated, and rarely further.
    color_scale = ScalarMappable(Normalize(0, 2**0.5, clip=True), colormaps["viridis"])
    x, max_mass = np.linspace(0, 1, 50), max(transfer.mass for transfer in flows)
    for source, target, mass, cost in flows:
        y = left[source] + (right[target] - left[source]) * (3 * x**2 - 2 * x**3)
        color, width = color_scale.to_rgba(np.array(cost)), 14 * mass / max_mass
        axes.plot(x, y, color=color, linewidth=width, alpha=0.85, solid_capstyle="butt")
    for heights, edge, side in (left, -0.02, "right"), (right, 1.02, "left"):
        for word, height in heights.items():
            _draw_label(axes, (edge, height), word, ha=side, size=12)
    axes.set_title(
        f"Word Mover's Distance {sum(transfer.mass * transfer.cost for transfer in flows):.2f}"
    )
    legend = "color: distance between the words; width: mass moved"
    figure.colorbar(color_scale, ax=axes, location="bottom", shrink=0.7, aspect=40, label=legend)
    return figure


def _project_to_2d(vectors: Array) -> Array:
    """Apply metric MDS, initialized by PCA. PCA alone would make neighbors overlap."""
    from sklearn.manifold import smacof

    centered = vectors.astype(np.float64) - vectors.mean(axis=0)
    gram = centered @ centered.T
    squared_distances = np.add.outer(gram.diagonal(), gram.diagonal()) - (gram + gram.T)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    initial_points = eigenvectors[:, :-3:-1] * np.sqrt(eigenvalues[:-3:-1].clip(0))
    if not initial_points.any():
        return np.asarray(initial_points)
    # Squaring separates the groups, as plain distances concentrate in high dimensions.
    with limit_blas_threads():
        return np.asarray(
            smacof(squared_distances.clip(0), init=initial_points, n_init=1, eps=1e-6)[0]
        )


def _draw_label(axes: Axes, point: Any, word: str, **style: Any) -> Text:
    encodable_word = word.encode(errors="replace").decode()
    x, y = point
    return axes.text(x, y, encodable_word, va="center", parse_math=False, usetex=False, **style)


def _resolve_overlap(axes: Axes, label: Text, occupied_boxes: Sequence[Bbox]) -> Bbox:
    """Shift a label vertically until it overlaps no other, and return its box in pixels."""
    box = label.get_window_extent().padded(2)
    shifts = (sign * step for step in count(0, 3) for sign in (1, -1))
    shift = next(
        dy for dy in shifts if not any(map(box.translated(0, dy).overlaps, occupied_boxes))
    )
    x, y = axes.transData.transform(label.get_position())
    label.set_y(axes.transData.inverted().transform((x, y + shift))[1])
    return box.translated(0, shift)


def _assign_heights(words: Sequence[str], text: str) -> dict[str, float]:
    """Return the y coordinate of each distinct word, descending in the order of `text`."""
    flow_words = set(words)
    ordered = [word for word in dict.fromkeys(tokenize(text)) if word in flow_words]
    return {word: -(position + 0.5) / len(ordered) for position, word in enumerate(ordered)}
