"""A scratch study whose simulator misbehaves on request, for the tests of running."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from nroy.problem.simulator import Executor, Simulator
from nroy.runners.execute import execute
from nroy.runners.jobs import Job

MODEL = """
import ctypes, errno, json, os, pathlib, subprocess, time

SHOWN = ("OMP_NUM_THREADS", "FROM_LOGIN")

def simulate(inputs, level, seed):
    with open("calls", "a") as calls:
        print(os.getpid(), file=calls)
    print("working on", inputs["x"])
    pathlib.Path("environment.json").write_text(json.dumps({k: os.getenv(k) for k in SHOWN}))
    act = inputs["act"]
    if act == "hang":
        pathlib.Path("child").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
    while act in ("hang", "wait") and not (os.path.exists("../go") or os.path.exists("go")):
        time.sleep(0.02)
    if act == "raise" or (act == "flaky" and len(open("calls").readlines()) < 2):
        raise ValueError("diverged")
    if act == "segfault":
        ctypes.string_at(0)
    if act == "exit":
        os._exit(3)
    if act == "full":
        with open("/dev/full", "w") as full:
            full.write("x")
    odd = {"text": {"y": "big"}, "other": {"z": 1}, "list": [1], "nan": {"y": float("nan")}}
    return odd.get(act, {"y": 2 * inputs["x"], "y_sd": 0.5, "gap": None, "note": "fine"})

if __name__ == "__main__":
    json.dump(simulate(**json.load(open("inputs.json"))), open("outputs.json", "w"))
"""
FUNCTION = {"python": "model.py:simulate"}
COMMAND = {"command": ["{python}", "{study}/model.py"]}
LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
}


class Scratch:
    """One run for each of `acts`."""

    def __init__(self, path, acts, executor=None, **simulator):
        self.path, self.acts = Path(path), list(acts)
        if not (self.path / "model.py").exists():
            (self.path / "model.py").write_text(MODEL)
        self.simulator = Simulator(**simulator)
        self.executor = Executor(**executor or {})
        self.jobs = [
            Job(f"r{i}", "low", {"x": i, "act": act}, 100 + i, self.path / "runs" / f"r{i}")
            for i, act in enumerate(self.acts)
        ]

    def execute(self, **options):
        options = {"outputs": ["y"], "workers": 2, **options}
        return execute(self.jobs, self.simulator, self.executor, self.path, **options)

    def run(self, **options):
        return sorted(self.execute(**options), key=lambda result: int(result.run[1:]))

    def spawn(self, *search_path, **options):
        """Run from a script that has no main guard, in another process."""
        stated = {"executor": self.executor.model_dump(), **self.simulator.model_dump()}
        script = self.path / f"script_{uuid.uuid4().hex}.py"
        script.write_text(
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from tests.support.simulators import Scratch\n"
            f"results = Scratch({str(self.path)!r}, {self.acts}, **{stated}).run(**{options})\n"
            f"assert len(results) == {len(self.acts)} or {options.get('detach')}"
        )
        folders = [*search_path, Path(__file__).parents[2], os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(str(f) for f in folders if f)}
        return subprocess.Popen([sys.executable, script], env=environment)

    def environment(self, index):
        return json.loads((self.jobs[index].folder / "environment.json").read_text())

    def pids(self, index, file="calls"):
        path = self.jobs[index].folder / file
        return [int(word) for word in path.read_text().split()] if path.exists() else []

    def calls(self):
        return [len(self.pids(index)) for index in range(len(self.jobs))]

    def release(self):
        (self.path / "runs" / "go").touch()


def install(folder, monkeypatch, **scripts):
    """Put shell scripts on the PATH, before any commands of the same names."""
    folder.mkdir(exist_ok=True)
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/bash\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
