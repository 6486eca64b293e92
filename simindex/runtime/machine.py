"""The CPUs and memory available to this process, including limits from cgroups and rlimits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from simindex.runtime import system

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_available_threads() -> int:
    return math.ceil(min(os.process_cpu_count() or 1, _read_cpu_quota()))


def get_available_memory() -> int:
    """Return the minimum of physical memory, cgroup limits and rlimits, in bytes."""
    return int(min(system.get_memory_limit(), _read_memory_limit()))


@cache
def _read_cpu_quota() -> float:
    """Return the cgroup quota in cores. It is cached because every batch of queries needs it."""
    quotas = [math.inf]
    for directory in _iter_cgroup_directories("cpu"):
        for file_names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            match _read_integers(directory, file_names):
                case [quota, period]:
                    quotas.append(quota / period)
    return min(quotas)


@cache
def _read_memory_limit() -> float:
    file_names = ["memory.max", "memory.high", "memory.limit_in_bytes"]
    limits = [math.inf]
    for directory in _iter_cgroup_directories("memory"):
        limits += _read_integers(directory, file_names)
    return min(limits)


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup (v1 or v2) and its ancestors, whose limits all apply.

    A container may see its own cgroup as the root, in which case the others do not exist.
    """
    with suppress(OSError):  # Only Linux has cgroups.
        for line in os.fsdecode(_CGROUP_MEMBERSHIP_FILE.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                cgroup = PurePosixPath(name.lstrip("/"))
                yield from (_CGROUP_ROOT / controllers / path for path in (cgroup, *cgroup.parents))


def _read_integers(directory: Path, file_names: list[str]) -> list[int]:
    """Read the integers in the files that exist, omitting "max" and -1, which mean no limit."""
    values: list[int] = []
    for file_name in file_names:
        with suppress(OSError):
            values += map(int, filter(str.isdigit, (directory / file_name).read_text().split()))
    return values
