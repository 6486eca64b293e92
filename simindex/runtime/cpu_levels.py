"""The portable CPU targets. Code for one runs on every CPU that has its features."""

from functools import cache

# The features that each level of the x86-64 psABI adds, by their names in LLVM.
_ADDED_FEATURES = {
    "generic": "",  # The baseline of any architecture.
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512bw avx512cd avx512dq avx512f avx512vl",
}
CPU_LEVELS = list(_ADDED_FEATURES)


@cache
def list_supported_levels() -> list[str]:
    """Return the `CPU_LEVELS` that this machine can run, highest first."""
    from llvmlite import binding

    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot detect them on every system.
        features = {}
    levels: list[str] = []
    for level, names in _ADDED_FEATURES.items():
        if not all(map(features.get, names.split())):
            break
        levels.insert(0, level)
    return levels
