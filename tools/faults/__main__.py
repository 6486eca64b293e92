"""python -m tools.faults [TRIAL ...]"""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from tools.faults.corruption import run_corruption_trials
from tools.faults.crashes import run_kill_trials, run_power_loss_trials
from tools.faults.io_errors import run_full_disk_trials, run_size_limit_trials, run_syscall_trials
from tools.faults.readers import run_reader_trial
from tools.faults.upgrades import run_upgrade_trials

_TRIALS: dict[str, Callable[..., Counter[str]]] = {
    "kills": partial(run_kill_trials, trial_count=300),
    "failing-calls": partial(run_syscall_trials, max_writes=None),
    "power-cuts": partial(run_power_loss_trials, trial_count=40),
    "size-limits": partial(run_size_limit_trials, trial_count=100),
    "full-disk": partial(run_full_disk_trials, trial_count=100),
    "damage": partial(run_corruption_trials, trial_count=500),
    "upgrades": partial(run_upgrade_trials, trial_count=40, max_writes=20),
    "readers": partial(run_reader_trial, duration_seconds=60),
}
# full-disk fills its file system, so it rejects one that is large enough to have other uses.
_MAX_SMALL_DISK_BYTES = 64 << 20


@click.command()
@click.argument("trials", nargs=-1, type=click.Choice(list(_TRIALS)))
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--small-disk",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory on a file system of 4 to 64 MB, such as a tmpfs, for full-disk to fill.",
)
def main(trials: tuple[str, ...], seed: int, small_disk: Path | None) -> None:
    """Run the named trials, or all. A violated guarantee ends the run with an error."""
    if small_disk and shutil.disk_usage(small_disk).total > _MAX_SMALL_DISK_BYTES:
        raise click.BadParameter(f"{small_disk} is on a file system of more than 64 MB")
    for name in trials or _TRIALS:
        if name == "full-disk" and not small_disk:
            click.echo(f"{name}: skipped, as it requires --small-disk")
            continue
        if name == "size-limits" and sys.platform == "win32":
            click.echo(f"{name}: skipped, as Windows has no RLIMIT_FSIZE")
            continue
        parent_directory = small_disk if name == "full-disk" else None
        with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
            outcomes = _TRIALS[name](Path(directory).resolve(), seed=seed)
        click.echo(f"{name}: passed")
        for outcome, count in outcomes.most_common():
            click.echo(f"{count:>9,}  {outcome}")


if __name__ == "__main__":
    main()
