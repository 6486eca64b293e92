"""Exact optimal transport between two discrete distributions."""

import math

import numpy as np

from simindex.errors import InputError, SolverError
from simindex.runtime.arrays import Array

# Two texts of 3,000 distinct words each need fewer than a million iterations.
MAX_ITERATIONS = 100_000_000


def solve_transport(source: Array, target: Array, costs: Array) -> tuple[float, Array]:
    """Return the earth mover's distance (Rubner, Tomasi and Guibas 2000) and an optimal plan.

    `source` (n,) and `target` (m,) are weights, each normalized here to a sum of 1. `costs` is
    (n, m). `plan[i, j]`, float64, is the mass that moves from i to j.
    """
    from simindex.measures.pot_solver import run_network_simplex

    # POT crashes on empty input, and returns 0.0 for NaN or zero mass.
    supply, demand = _normalize_weights(source), _normalize_weights(target)
    costs = np.require(costs, np.float64, ["C", "W"])
    if costs.shape != (expected_shape := (len(supply), len(demand))):
        raise InputError(f"costs has shape {costs.shape}, but the weights need {expected_shape}")
    min_cost = costs.min()
    if not -math.inf < min_cost <= costs.max() < math.inf:
        raise InputError("costs contains NaN or infinity; all values must be finite")
    # POT reports negative costs as infeasible. A constant shift does not change the optimal plan.
    shifted_costs = costs - min_cost if min_cost < 0 else costs
    if not (solution := run_network_simplex(supply, demand, shifted_costs, MAX_ITERATIONS)):
        raise SolverError(
            f"the transport between {len(supply)} and {len(demand)} items did not converge in "
            f"{MAX_ITERATIONS:,} iterations; compare shorter texts"
        )
    cost, plan = solution
    return float(cost + min(min_cost, 0)), plan


def _normalize_weights(weights: Array) -> Array:
    weights = np.asarray(weights, np.float64)
    total = weights.sum()
    if weights.ndim != 1 or not 0 < total < math.inf or weights.min() < 0:
        raise InputError(
            "weights must be a vector of finite, non-negative numbers with a positive sum, "
            f"not {weights}"
        )
    return weights / float(total)
