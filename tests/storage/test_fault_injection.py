"""Short runs of `tools.faults`. Each trial raises at the first violated guarantee."""

import pytest

from tools.faults.corruption import run_corruption_trials
from tools.faults.crashes import run_kill_trials, run_power_loss_trials
from tools.faults.io_errors import run_size_limit_trials, run_syscall_trials
from tools.faults.readers import run_reader_trial
from tools.faults.upgrades import run_upgrade_trials


def test_killed_writer_loses_no_acknowledged_commit(tmp_path):
    run_kill_trials(tmp_path, trial_count=8, seed=0)


def test_failed_system_call_rolls_back(tmp_path):
    # Every other operation appends like the first, or replaces the file like the second.
    operations = ["tier merge", "full merge"]
    assert run_syscall_trials(tmp_path, max_writes=1, seed=0, operations=operations)["rolled back"]


@pytest.mark.posix_only
def test_file_size_limit_rolls_back(tmp_path):
    assert run_size_limit_trials(tmp_path, trial_count=8, seed=0)["rolled back"]


def test_corruption_gives_an_error_or_the_correct_result(tmp_path):
    outcomes = run_corruption_trials(tmp_path, trial_count=10, seed=0)
    assert outcomes["rejected by open"]
    assert outcomes["rejected by the affected queries"]


def test_concurrent_readers_see_consistent_states(tmp_path):
    run_reader_trial(tmp_path, duration_seconds=0, seed=0)


def test_power_loss_leaves_the_old_or_the_new_state(tmp_path):
    outcomes = run_power_loss_trials(tmp_path, trial_count=2, seed=0)
    assert outcomes.keys() == {"the old state", "the new state"}


def test_format_1_conversion_is_atomic(tmp_path):
    outcomes = run_upgrade_trials(
        tmp_path, trial_count=1, max_writes=1, seed=0, operations=["commit"]
    )
    assert outcomes["rolled back"]
