"""Association measures on a 2 × 2 contingency table.

Of `total` observations, `count_a` have event A, `count_b` event B, and `joint_count` both.
"""

import numpy as np

from simindex.runtime.arrays import Array

Count = Array | float


def compute_pmi(joint_count: Array, count_a: Count, count_b: Count, total: float) -> Array:
    """Pointwise mutual information in bits (Church and Hanks 1990)."""
    return np.asarray(np.log2(joint_count * float(total) / count_a / count_b))


def compute_npmi(joint_count: Array, count_a: Count, count_b: Count, total: float) -> Array:
    """PMI normalized to [-1, 1], where 1 means that the events only occur together (Bouma 2009)."""
    pmi = compute_pmi(joint_count, count_a, count_b, total)
    return np.asarray(pmi / np.log2(total / joint_count))


def compute_log_likelihood(
    joint_count: Array, count_a: Count, count_b: Count, total: float
) -> Array:
    """The log-likelihood ratio G² (Dunning 1993)."""
    neither_count = total - count_a - count_b + joint_count
    cells = joint_count, count_a - joint_count, count_b - joint_count, neither_count
    marginals = count_a, total - count_a, count_b, total - count_b
    return np.asarray(2 * (_sum_xlogx(*cells) - _sum_xlogx(*marginals) + _sum_xlogx(total)))


def _sum_xlogx(*counts: Count) -> Array:
    return np.asarray(sum(count * np.log(np.maximum(count, 1)) for count in counts))
