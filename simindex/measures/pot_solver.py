"""POT's network simplex solver.

Its public entry point, `ot.emd`, adds about 80 µs to each call, seven times the cost of solving a
pair of sentences. `import ot` takes over a second and 90 MB for scikit-learn, and also imports
torch, JAX and TensorFlow if they are installed. POT's switches for those backends are read once, so
they would also affect an application that uses POT itself.

For a tested POT version, the compiled extension is therefore loaded on its own. Any other version
is used through `ot.emd`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from simindex.runtime.arrays import Array

_TESTED_VERSIONS = {"0.9.7", "0.9.7.post1"}
_EXTENSION_NAME = "ot.lp.emd_wrap"
_RESULT_OPTIMAL = 1


def run_network_simplex(
    supply: Array, demand: Array, costs: Array, max_iterations: int
) -> tuple[float, Array] | None:
    """Return the optimal cost and plan, or None if the solver did not converge."""
    if _solve_directly:
        plan, cost, _, _, result_code = _solve_directly(supply, demand, costs, max_iterations, 1)
    else:
        import ot

        plan, log = ot.emd(supply, demand, costs, numItermax=max_iterations, log=True)
        cost, result_code = log["cost"], log["result_code"]
    return (cost, plan) if result_code == _RESULT_OPTIMAL else None


def _forward_dist(*arguments: Any, **options: Any) -> Any:
    return import_module("ot.utils").dist(*arguments, **options)


def _load_extension() -> ModuleType:
    """Load the extension under a stub package that satisfies its `from ..utils import dist`."""
    if "ot" in sys.modules or not (pot_spec := find_spec("ot")):
        return import_module(_EXTENSION_NAME)
    utils = sys.modules[f"{__name__}.utils"] = ModuleType("utils")
    vars(utils)["dist"] = _forward_dist  # A later `import ot` shares the extension, and calls it.
    spec: Any = PathFinder.find_spec(
        f"{__name__}.lp.emd_wrap", [str(Path(str(pot_spec.origin)).with_name("lp"))]
    )
    spec.loader.exec_module(extension := module_from_spec(spec))
    sys.modules.pop(_EXTENSION_NAME, None)  # Cython registers it, although `ot` is not imported.
    return extension


_solve_directly: Callable[..., tuple[Array, float, Array, Array, int]] | None = (
    _load_extension().emd_c if version("pot") in _TESTED_VERSIONS else None
)
