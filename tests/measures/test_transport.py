import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from simindex.errors import InputError, SolverError
from simindex.measures import pot_solver
from simindex.measures.transport import solve_transport


@pytest.fixture(scope="module", params=["tested version", "untested version"])
def pot_version(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "untested version":
            patch.setattr(pot_solver, "_solve_directly", None)
        yield


def solve_linear_program(source, target, costs):
    source_size, target_size = costs.shape
    marginals = np.vstack(
        [
            np.kron(np.eye(source_size), np.ones(target_size)),
            np.kron(np.ones(source_size), np.eye(target_size)),
        ]
    )
    masses = np.concatenate([source / source.sum(), target / target.sum()])
    return linprog(costs.ravel(), A_eq=marginals, b_eq=masses).fun


counts = st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any).map(np.array)


@given(counts, counts, st.integers(0, 999), st.sampled_from([0, -0.5, -20]))
def test_agrees_with_a_linear_program(pot_version, source, target, seed, shift):
    costs = np.random.default_rng(seed).random((len(target), len(source)), np.float32).T + shift
    distance, plan = solve_transport(source, target, costs)
    assert distance == pytest.approx(solve_linear_program(source, target, costs), abs=1e-6)
    assert distance == pytest.approx((plan * costs).sum())
    assert plan.min() >= 0
    assert plan.sum(1) == pytest.approx(source / source.sum())
    assert plan.sum(0) == pytest.approx(target / target.sum())


def test_a_large_problem_is_solved_exactly():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 1200))
    distance, _ = solve_transport(np.ones(1200), np.ones(1200), np.abs(a[:, None] - b))
    assert distance == pytest.approx(np.abs(np.sort(a) - np.sort(b)).mean())


@pytest.mark.parametrize("weights", [[], [0, 0], [2, -1], [1, np.nan], [1, np.inf], [[1], [1]]])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(InputError, match="weights"):
        solve_transport(np.array(weights), np.ones(2), np.ones((len(weights), 2)))


@pytest.mark.parametrize("costs", [[[0, np.nan], [1, 0]], [[0, np.inf], [1, 0]], [[0, 1]]])
def test_invalid_costs_are_rejected(costs):
    with pytest.raises(InputError, match="costs"):
        solve_transport(np.ones(2), np.ones(2), np.array(costs))


@pytest.mark.filterwarnings("ignore:numItermax")
def test_reaching_the_iteration_limit_is_an_error(pot_version, monkeypatch):
    monkeypatch.setattr("simindex.measures.transport.MAX_ITERATIONS", 3)
    with pytest.raises(SolverError, match="30 and 30"):
        solve_transport(np.ones(30), np.ones(30), np.random.default_rng(0).random((30, 30)))


@pytest.mark.skipif(not pot_solver._solve_directly, reason="an untested POT is imported whole")
def test_pots_backends_are_not_imported_until_the_application_imports_it(tmp_path):
    (tmp_path / "torch.py").write_text("print('torch')\nraise ImportError")
    code = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from simindex.measures.transport import solve_transport
distance, _ = solve_transport([1, 1], [1], [[1], [2]])
print(distance, *{{"ot", "pandas", "sklearn"}} & sys.modules.keys())
import ot
print(ot.emd2_1d([0.0, 4.0], [1.0], metric="cityblock"), ot.lp.emd_wrap.dist is not None)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert list(dict.fromkeys(output)) == ["1.5", "torch", "2.0", "True"]
