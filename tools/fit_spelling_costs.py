"""Fit the edit costs in simindex/spelling/costs.tsv.

    python tools/fit_spelling_costs.py DATA

DATA is the benchmark data directory. Words are ranked against the general English dictionary, and
the costs maximize the likelihood of the intended word among the candidates, for misspellings from
birkbeck and codespell. Excluded are all intended words of norvig1, wikipedia and bea60k, and the
quarter of all words that `is_held_out` selects, on which birkbeck is evaluated.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

from simindex.analysis.tokenizer import tokenize
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.kernels import kernel
from simindex.spelling.alphabet import CLASS_COUNT, LETTER_CLASSES, WORD, is_spellable, pack_word
from simindex.spelling.bigrams import EMPTY_BIGRAMS
from simindex.spelling.candidates import WORKSPACE
from simindex.spelling.dictionaries import Dictionary, build_dictionary_index
from simindex.spelling.dictionary_sources import read_lexicon
from simindex.spelling.error_model import (
    BASE_EDIT_COST,
    COSTS_PATH,
    DEFAULT_MIN_COSTS,
    DELETION,
    FIRST_LETTER_MISMATCH,
    FOLDED_CAPACITY,
    HOMOPHONE_MIN_COSTS,
    INFINITE_COST,
    INSERTION,
    LAST_LETTER_MISMATCH,
    LETTER_SET_COSTS,
    MAX_LETTER_SET_DIFFERENCE,
    PHONETIC_MISMATCH,
    SUBSTITUTION,
    TABLE_NAMES,
    TABLE_SIZE,
    TRANSPOSITION,
    UNITS_PER_NAT,
    WORD_COSTS,
    compute_alignment_cost,
    fold_word,
    get_cost_index,
    get_letter_set_cost_index,
)
from simindex.spelling.keys import compute_keys
from simindex.spelling.model import NoisyChannel
from simindex.spelling.morphology import EMPTY_ENDINGS
from simindex.spelling.priors import Prior

COST_COUNT = len(TABLE_NAMES) * TABLE_SIZE
ITERATION_COUNT = 3
CANDIDATE_COUNT = 20
MAX_PAIRS_PER_SET = 15_000  # About the size of birkbeck, so that both sets have equal weight.
# The L2 penalty on a cost's deviation from the features that it shares with similar costs.
L2_PENALTY = 10.0
NEGATIVE_COST_PENALTY = 10.0
# The fraction of real misspellings that may cost less than the minimum for their distance.
MIN_COST_QUANTILE = 0.15
KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
VOWELS = "aeiouy"
SIMILAR_SOUNDS = (VOWELS, "ckq", "csz", "sxz", "gj", "dt", "bp", "fv", "mn", "gk", "vw", "lr")

Misspelling = tuple[str, str]  # The typed word and the intended one.


def is_held_out(intended: str) -> bool:
    return zlib.crc32(intended.encode()) % 4 == 0


def read_misspellings(path: Path) -> list[Misspelling]:
    rows = (line.lower().split("\t") for line in path.read_text("utf-8").splitlines()[1:])
    return [(typed, intended) for typed, intended in rows]


def read_test_words(directory: Path) -> set[str]:
    return {
        word
        for name in ("norvig1", "wikipedia", "bea60k_sample_sentences")
        for _, intended in read_misspellings(directory / f"{name}.tsv")
        for word in tokenize(intended)
    }


def read_training_pairs(
    directory: Path, valid_words: set[str], test_words: set[str]
) -> list[Misspelling]:
    training_pairs = []
    for name in ("birkbeck", "codespell"):
        pairs = [
            (typed, intended)
            for typed, intended in read_misspellings(directory / f"{name}.tsv")
            if typed != intended and is_spellable(typed) and typed not in valid_words
            if intended in valid_words and intended not in test_words and not is_held_out(intended)
        ]
        training_pairs += pairs[:: len(pairs) // MAX_PAIRS_PER_SET + 1]
    return training_pairs


def build_shared_features() -> sparse.csr_array:
    """Return a (costs, features) indicator matrix, so that rare letter pairs share parameters."""
    key_positions = {
        key: (row, column + row / 2)
        for row, keys in enumerate(KEYBOARD_ROWS)
        for column, key in enumerate(keys)
    }
    cost_indices, feature_indices, feature_ids = [], [], dict[tuple[object, ...], int]()
    for table, row, column in np.ndindex(WORD_COSTS // TABLE_SIZE, CLASS_COUNT, CLASS_COUNT):
        first, second = LETTER_CLASSES[row], LETTER_CLASSES[column]
        features = ["all", ("row", first), ("column", second)]
        features.append(("vowels", first in VOWELS, second in VOWELS))
        if first == second:
            features.append("double")
        else:
            positions = key_positions.get(first), key_positions.get(second)
            if None not in positions and np.abs(np.subtract(*positions)).max() <= 1:
                features.append("adjacent")
            if any(first in group and second in group for group in SIMILAR_SOUNDS):
                features.append("similar")
        for feature in features:
            cost_indices.append(table * TABLE_SIZE + row * CLASS_COUNT + column)
            feature_indices.append(feature_ids.setdefault((table, feature), len(feature_ids)))
    entries = np.ones(len(cost_indices)), (cost_indices, feature_indices)
    return sparse.csr_array(entries, shape=(COST_COUNT, len(feature_ids)))


@kernel
def trace_edits(
    words: Array,
    costs: Array,
    workspaces: Array,
    cost_indices: Array,
    offsets: Array,
    is_homophone: Array,
) -> None:
    """List the costs on each pair's cheapest alignment. `words` alternates intended and typed."""
    keys, alignment, count = workspaces[0].keys, workspaces[0].alignment, 0
    intended, typed, matrix = alignment.intended, alignment.typed, alignment.prefix_costs
    for pair in range(len(is_homophone)):
        intended_word, typed_word = words[2 * pair], words[2 * pair + 1]
        fold_word(intended_word, costs, DELETION, intended)
        fold_word(typed_word, costs, INSERTION, typed)
        compute_alignment_cost(alignment, costs, FOLDED_CAPACITY, INFINITE_COST)
        compute_keys(intended_word, keys)
        intended_set, intended_hash = keys.letter_set, keys.phonetic_hash
        compute_keys(typed_word, keys)
        is_homophone[pair] = keys.phonetic_hash == intended_hash
        row, column = intended.length, typed.length
        for cost_index, applies in (
            (get_letter_set_cost_index(keys.letter_set, intended_set), True),
            (PHONETIC_MISMATCH, not is_homophone[pair]),
            (FIRST_LETTER_MISMATCH, intended.letters[1] != typed.letters[1]),
            (LAST_LETTER_MISMATCH, intended.letters[row] != typed.letters[column]),
        ):
            cost_indices[count] = cost_index
            count += applies
        while row or column:
            cost, is_match = matrix[row, column], intended.letters[row] == typed.letters[column]
            substitution = get_cost_index(
                SUBSTITUTION, intended.classes[row], typed.classes[column]
            )
            substitution_cost = 0 if is_match else costs[substitution]
            is_deletion = row > 0 and cost == matrix[row - 1, column] + intended.gap_costs[row]
            is_insertion = column > 0 and cost == matrix[row, column - 1] + typed.gap_costs[column]
            if row and column and cost == matrix[row - 1, column - 1] + substitution_cost:
                cost_indices[count] = substitution
                count, row, column = count + (not is_match), row - 1, column - 1
            elif is_deletion or is_insertion:
                classes = intended.classes if is_deletion else typed.classes
                position, table = (row, DELETION) if is_deletion else (column, INSERTION)
                cost_indices[count] = get_cost_index(
                    table, classes[position - 1], classes[position]
                )
                cost_indices[count + 1] = get_cost_index(
                    table + TABLE_SIZE, classes[position], classes[position + 1]
                )
                count, row, column = count + 2, row - is_deletion, column - (not is_deletion)
            else:
                cost_indices[count] = get_cost_index(
                    TRANSPOSITION, intended.classes[row - 1], intended.classes[row]
                )
                count, row, column = count + 1, row - 2, column - 2
        offsets[pair + 1] = count


class TrainingSet:
    """The candidates and their edits, for each misspelling whose intended word is a candidate."""

    def __init__(
        self,
        pairs: list[Misspelling],
        frequencies: dict[str, float],
        delete_index: Array,
        costs: Array,
    ) -> None:
        no_counts = np.zeros(0, np.int64)
        dictionary = Dictionary(delete_index, EMPTY_BIGRAMS, EMPTY_ENDINGS)
        channel = NoisyChannel(dictionary, [], no_counts, costs, EMPTY_BIGRAMS, Prior())
        suggestion_lists = channel.suggest_many([typed for typed, _ in pairs], CANDIDATE_COUNT)
        words, distances, group_sizes, intended_rows = [], [], [], []
        for (typed, intended), suggestions in zip(pairs, suggestion_lists, strict=True):
            candidates = {word: distance for word, distance, _ in suggestions if distance}
            if intended in candidates:
                intended_rows.append(len(distances) + list(candidates).index(intended))
                words += [word for candidate in candidates for word in (candidate, typed)]
                distances += candidates.values()
                group_sizes.append(len(candidates))
        self.intended_rows, self.distances = np.array(intended_rows), np.array(distances)
        self.group_sizes, self.group_starts = group_sizes, compute_offsets(group_sizes)[:-1]
        self.weights = np.log([frequencies[word] for word in words[::2]])
        self.weights -= BASE_EDIT_COST * self.distances / UNITS_PER_NAT

        cost_indices = np.empty(4 * sum(len(word) + 1 for word in words), np.int32)
        offsets = np.zeros(len(distances) + 1, np.int64)
        self.is_homophone = np.empty(len(distances), bool)
        word_array = np.frombuffer(b"".join(map(pack_word, words)), WORD)
        workspaces = np.empty(1, WORKSPACE)
        trace_edits(word_array, costs, workspaces, cost_indices, offsets, self.is_homophone)
        entries = np.ones(offsets[-1]), cost_indices[: offsets[-1]], offsets
        self.edit_counts = sparse.csr_array(entries, shape=(len(distances), costs.size))

    def compute_loss(self, costs: Array, exponent: float) -> tuple[float, Array, float]:
        """Return the negative log likelihood, and its gradients by `costs` and by `exponent`.

        `exponent` multiplies the log frequency.
        """
        scores = exponent * self.weights - self.edit_counts @ costs
        scores -= np.repeat(np.maximum.reduceat(scores, self.group_starts), self.group_sizes)
        softmax = np.exp(scores)
        softmax /= np.repeat(np.add.reduceat(softmax, self.group_starts), self.group_sizes)
        loss = -np.log(softmax[self.intended_rows]).sum()
        softmax[self.intended_rows] -= 1
        return loss, -(softmax @ self.edit_counts), softmax @ self.weights


def compute_negative_cost_penalty(costs: Array) -> tuple[float, Array]:
    """Return the quadratic penalty on all negative edit costs, and its gradient."""
    gradient = np.zeros(COST_COUNT)
    gradient[SUBSTITUTION:WORD_COSTS] = costs[SUBSTITUTION:WORD_COSTS].clip(max=0)
    squared_sum = (gradient**2).sum()
    for table in DELETION, INSERTION:
        both_tables = slice(table, table + 2 * TABLE_SIZE)
        by_previous, by_next = costs[both_tables].reshape(2, CLASS_COUNT, CLASS_COUNT)
        negatives = (by_previous[:, :, None] + by_next).clip(max=0)
        gradient[both_tables] = np.ravel([negatives.sum(axis=2), negatives.sum(axis=0)])
        squared_sum += (negatives**2).sum()
    return NEGATIVE_COST_PENALTY * squared_sum / 2, NEGATIVE_COST_PENALTY * gradient


def expand_parameters(parameters: Array, features: sparse.csr_array) -> Array:
    """Return the costs for: the frequency exponent, the feature weights, one residual per cost."""
    residuals_start = 1 + features.shape[1]
    return features @ parameters[1:residuals_start] + parameters[residuals_start:]


def optimize_parameters(
    training_set: TrainingSet, features: sparse.csr_array, initial_parameters: Array
) -> Array:
    cost_count, feature_count = features.shape
    l2_weights = np.r_[0, np.full(feature_count, L2_PENALTY / 4), np.full(cost_count, L2_PENALTY)]

    def compute_objective(parameters: Array) -> tuple[float, Array]:
        costs = expand_parameters(parameters, features)
        loss, cost_gradient, exponent_gradient = training_set.compute_loss(costs, parameters[0])
        penalty, penalty_gradient = compute_negative_cost_penalty(costs)
        cost_gradient = cost_gradient + penalty_gradient
        gradient = np.r_[exponent_gradient, cost_gradient @ features, cost_gradient]
        return loss + penalty + l2_weights @ parameters**2 / 2, gradient + l2_weights * parameters

    result = optimize.minimize(
        compute_objective, initial_parameters, jac=True, method="L-BFGS-B", options={"maxiter": 150}
    )
    return np.asarray(result.x)


def fill_min_costs(costs: Array, training_set: TrainingSet) -> None:
    """Set the minimum cost at each distance, by which the search prunes most candidates."""
    rows = training_set.intended_rows
    distances, is_homophone = training_set.distances[rows], training_set.is_homophone[rows]
    total_costs = (training_set.edit_counts @ costs)[rows] + BASE_EDIT_COST * distances
    # Diacritics make homophones distant at little cost, so their minimum stops rising early.
    for is_selected, offset, max_distance in (
        (is_homophone, HOMOPHONE_MIN_COSTS, 2),
        (~is_homophone, DEFAULT_MIN_COSTS, 5),
    ):
        min_costs = costs[offset : offset + CLASS_COUNT]
        for distance in range(1, max_distance + 1):
            sample = total_costs[is_selected & (distances == distance)]
            min_costs[distance:] = np.quantile(sample, MIN_COST_QUANTILE)
        np.maximum.accumulate(min_costs, out=min_costs)


def fit_costs(
    pairs: list[Misspelling], frequencies: dict[str, float], valid_words: set[str]
) -> Array:
    features = build_shared_features()
    delete_index, _ = build_dictionary_index(frequencies, valid_words)
    costs = np.zeros(COST_COUNT, np.int32)
    costs[:SUBSTITUTION], costs[SUBSTITUTION:WORD_COSTS] = 3 * UNITS_PER_NAT, 7 * UNITS_PER_NAT
    parameters = np.r_[0.5, np.zeros(sum(features.shape))]
    for _ in range(ITERATION_COUNT):
        training_set = TrainingSet(pairs, frequencies, delete_index, costs)
        recalled_count = len(training_set.intended_rows)
        print(f"{recalled_count} of {len(pairs)} intended words are candidates", flush=True)
        parameters = optimize_parameters(training_set, features, parameters)
        # The stored costs are for a frequency exponent of 1.
        unscaled_costs = expand_parameters(parameters, features)
        costs = np.rint(UNITS_PER_NAT * unscaled_costs / parameters[0]).astype(np.int32)
    # Only differences are identifiable. With this cell at 0, a diacritic stays almost free.
    size = MAX_LETTER_SET_DIFFERENCE + 1
    letter_set_costs = costs[LETTER_SET_COSTS:].reshape(-1, CLASS_COUNT)[:size, :size]
    letter_set_costs -= letter_set_costs[0, 0]
    print(f"fitted exponent of the frequency: {parameters[0]:.2f}")
    fill_min_costs(costs, TrainingSet(pairs, frequencies, delete_index, costs))
    return costs


def write_costs(costs: Array) -> None:
    lines = ["\t".join(["table", "row", *LETTER_CLASSES])]
    tenths = np.rint(costs * 10 / UNITS_PER_NAT).astype(int).reshape(-1, CLASS_COUNT, CLASS_COUNT)
    for table_name, rows in zip(TABLE_NAMES, tenths, strict=True):
        for letter_class, row in zip(LETTER_CLASSES, rows, strict=True):
            if row.any():
                lines.append("\t".join([table_name, letter_class, *map(str, row)]))
    COSTS_PATH.write_text("\n".join(lines) + "\n", "ascii")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the spelling model's edit costs.")
    parser.add_argument("data", type=Path, help="the benchmark data directory")
    directory = parser.parse_args().data / "spelling"
    frequencies, valid_words, _ = read_lexicon("en")
    test_words = read_test_words(directory)
    pairs = read_training_pairs(directory, valid_words, test_words)
    # As candidates that are never intended, the test words would bias the fit against frequency.
    frequencies = {word: value for word, value in frequencies.items() if word not in test_words}
    write_costs(fit_costs(pairs, frequencies, valid_words))


if __name__ == "__main__":
    main()
