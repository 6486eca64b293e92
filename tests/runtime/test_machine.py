"""cgroup limits, read from a simulated /sys/fs/cgroup."""

import os

import pytest

from simindex.runtime import machine

CGROUP_V2_FILES = {
    "a/cpu.max": "150000 100000",
    "a/b/cpu.max": "max 100000",
    "a/memory.max": "900000000",
    "a/b/memory.max": "max",
    "other/memory.max": "1",
}
CGROUP_V1_FILES = {
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/a/cpu.cfs_quota_us": "20000",
    "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "800000000",
}


@pytest.mark.parametrize(
    ("memberships", "files", "expected_threads", "expected_memory"),
    [
        ("0::/a/b", CGROUP_V2_FILES, 2, 900_000_000),
        ("0::/", {"cpu.max": "9900000 100000", "memory.high": "700000000"}, 16, 700_000_000),
        ("3:cpu,cpuacct:/a\n2:memory:/docker/unseen\n1:pids:/a", CGROUP_V1_FILES, 1, 800_000_000),
    ],
)
def test_the_lowest_limit_among_ancestor_cgroups_applies(
    tmp_path, monkeypatch, memberships, files, expected_threads, expected_memory
):
    for name, content in {"self": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "self")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    for name in "_read_cpu_quota", "_read_memory_limit":
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    assert (machine.get_available_threads(), machine.get_available_memory()) == (
        expected_threads,
        expected_memory,
    )
