"""No commit is lost where locks are local to a node, and look-ups are cached."""

import errno
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from nroy import Study
from tests.support.studies import create, runs


def test_four_nodes_make_a_thousand_commits_and_none_is_lost(tmp_path):
    study = create(tmp_path)
    command = [sys.executable, "-m", "tests.support.commits", tmp_path]
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "cwd": Path(__file__).parents[2],
    }
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(subprocess.Popen([*command, str(node), "250"], **options))
            for node in range(4)
        ]
        assert [node.stdout.readline() for node in nodes] == [b"ready\n"] * 4
        for node in nodes:
            node.stdin.close()
    assert [node.returncode for node in nodes] == [0] * 4
    stored = study.runs()
    assert stored.run.is_unique and stored.y.is_unique
    assert stored.groupby("a").size().tolist() == [250] * 4
    assert (stored.a.diff() != 0).sum() > 20  # They did take turns.
    waves = [
        (tmp_path / "waves" / name / "by").read_text() for name in study.workspace().wave_names
    ]
    assert sorted(waves) == [f"{node} {k}" for node in range(4) for k in range(5)]
    assert not list(tmp_path.rglob(".draft*"))


def test_an_event_that_this_node_cannot_see_yet_is_not_replaced(tmp_path, monkeypatch):
    study, looks, read = create(tmp_path), [], Path.read_bytes
    study.add(runs(2))

    def stale(path):
        if path.name == "000001.json" and len(looks) < 4:
            looks.append(path)
            raise FileNotFoundError(errno.ENOENT, "absent", path)
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", stale)
    monkeypatch.setattr(Path, "glob", lambda *_: iter(()))
    assert Study(tmp_path, quiet=True).add(runs(1, seed=1)) == ["r0003"]
    monkeypatch.undo()
    assert len(study.runs()) == 3


@pytest.mark.parametrize("fault", [errno.EEXIST, errno.EPERM])
def test_a_link_whose_reply_is_lost_or_a_disk_with_none_commits_once(tmp_path, monkeypatch, fault):
    study, link = create(tmp_path), os.link

    def faulty(source, target, **options):
        if fault == errno.EEXIST:
            link(source, target, **options)
        raise OSError(fault, os.strerror(fault), source, None, target)

    monkeypatch.setattr(os, "link", faulty)
    study.design(2)
    study.design(1)
    assert study.runs().run.tolist() == ["r0001", "r0002", "r0003"]
