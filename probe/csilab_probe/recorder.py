"""Runs scenarios, each in namespaces of its own, and keeps a trace only if a second run agrees with it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

UNSHARE = ("unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc")


class Rejected(Exception):
    """Why a run cannot be trusted, or what it differs in."""


@dataclass
class Recorder:
    kubernetes: Path
    comparison: Path
    runs: Path
    """Holds a directory for each run, with its trace and the cluster's logs."""
    recordings: Path

    def play(self, scenario: Path, number: int) -> Path:
        """The trace of one run in which every step passed."""
        output = self.runs / f"{scenario.stem}.{number}"
        output.mkdir(parents=True, exist_ok=True)
        trace = output / "trace.jsonl"
        trace.unlink(missing_ok=True)
        settings = {
            "PATH": f"{self.kubernetes}:{os.environ['PATH']}",
            "GRPC_VERBOSITY": "NONE",
            "GRPC_ENABLE_FORK_SUPPORT": "0",
        }
        command = [*UNSHARE, sys.executable, "-m", "csilab_probe.replay", str(scenario), str(output)]
        run = subprocess.run(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)
        if not trace.exists():
            raise Rejected(f"the cluster did not start: {run.stderr.strip()}")
        end = next(record for record in map(json.loads, trace.read_text().splitlines()) if record["type"] == "end")
        if not end["passed"]:
            raise Rejected(end["error"])
        return trace

    def require_agreement(self, first: Path, second: Path) -> None:
        result = subprocess.run([self.comparison, first, second], capture_output=True, text=True)
        if result.returncode:
            raise Rejected(f"{first} and {second} differ:\n{(result.stdout + result.stderr).strip()}")

    def recording_of(self, scenario: Path) -> Path:
        return self.recordings / f"{scenario.stem}.jsonl"

    def record(self, scenario: Path) -> None:
        first = self.play(scenario, 1)
        self.require_agreement(first, self.play(scenario, 2))
        self.recordings.mkdir(parents=True, exist_ok=True)
        shutil.copy(first, self.recording_of(scenario))

    def verify(self, scenario: Path) -> None:
        self.require_agreement(self.recording_of(scenario), self.play(scenario, 1))
