"""Compiled code is kept, and a scheduler's allocation is respected."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import nroy
from nroy.numerics.threads import allowed_cores

COUNT = """
import numpy as np
from nroy.numerics.lapack import solve_lower

values = np.ones((1, 1))
solve_lower(np.full((1, 1), 4.0), values)
print(values[0, 0], len(solve_lower.stats.cache_misses))
"""


@pytest.mark.parametrize(("home", "second"), [("writable", "0.25 0\n"), ("a file", "0.25 1\n")])
def test_kernels_compile_once_if_any_folder_can_be_written_to_and_else_each_time(
    tmp_path, home, second
):
    if home == "a file":
        (tmp_path / "cache").touch()
    package = tmp_path / "site" / "nroy"
    shutil.copytree(
        Path(nroy.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in list(package.glob("**/")):
        (folder / "__pycache__").touch()  # a file in its way stops even the superuser
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path)}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    command = [sys.executable, "-c", COUNT]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert printed == ["0.25 1\n", second]


def test_the_oldest_filelock_allowed_lets_a_group_share_a_lock():
    """Before 3.24, the lock's mode was 644 whatever the umask."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    (stated,) = [line for line in project["dependencies"] if line.startswith("filelock>=")]
    assert [int(part) for part in stated.removeprefix("filelock>=").split(".")] >= [3, 24]


def test_threads_stay_within_the_scheduler_s_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allowed_cores() == 1
