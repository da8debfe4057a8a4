"""The command line."""

import argparse
import sys
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from . import PROJECT, ProbeError, tools
from .recorder import Recorder, Rejected
from .scenario import load


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="probe/probe",
        description="Plays each scenario twice on a real Kubernetes, and keeps its trace if the two runs agree.",
    )
    option = parser.add_argument
    option("scenarios", nargs="+", type=Path, metavar="PATH", help="a scenario file, or a directory of them")
    option("--kubernetes", default="1.34.3", metavar="VERSION", help="or a directory of its programs (%(default)s)")
    option(
        "--out",
        type=Path,
        default=PROJECT / "tests/recordings",
        metavar="DIR",
        help="where recordings are kept (tests/recordings)",
    )
    option("--verify", action="store_true", help="play once, compare with the recording, and change nothing")
    option("--dry-run", action="store_true", help="only check that the probe can play the scenarios")
    option("--jobs", type=int, default=3, metavar="N", help="clusters at a time (%(default)s)")
    option(
        "--runs",
        type=Path,
        default=PROJECT / "target/probe",
        metavar="DIR",
        help="where each run leaves its trace and logs (target/probe)",
    )
    option("--compare", type=Path, metavar="PROGRAM", help="the example `compare`, if it is built already")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.compare and not options.compare.is_file():
        parser.error(f"--compare: there is no file {options.compare}")
    return options


def find_scenarios(paths: list[Path]) -> list[Path]:
    files = [file for path in paths for file in (sorted(path.glob("*.yaml")) if path.is_dir() else [path])]
    if not files:
        raise ProbeError(f"there is no *.yaml in {paths[0]}")
    for name, count in Counter(file.stem for file in files).items():
        if count > 1:
            raise ProbeError(f"{count} scenarios are named {name}, and would share one recording")
    for file in files:
        load(file)
    return files


def run(options: argparse.Namespace) -> int:
    scenarios = find_scenarios(options.scenarios)
    if options.dry_run:
        print(f"{len(scenarios)} scenario(s) can be played")
        return 0
    tools.check_machine()
    comparison = options.compare.resolve() if options.compare else tools.build_comparison()
    recorder = Recorder(tools.kubernetes(options.kubernetes), comparison, options.runs.resolve(), options.out)
    for scenario in scenarios:
        if options.verify and not recorder.recording_of(scenario).exists():
            raise ProbeError(f"there is no recording {recorder.recording_of(scenario)} to verify")
    work, verdict = (recorder.verify, "same") if options.verify else (recorder.record, "kept")
    pool, good = ThreadPoolExecutor(options.jobs), 0
    try:
        jobs = {pool.submit(work, scenario): scenario.stem for scenario in scenarios}
        for job in as_completed(jobs):
            try:
                job.result()
                good += 1
                print(f"{verdict}  {jobs[job]}", flush=True)
            except Rejected as reason:
                print(f"FAIL  {jobs[job]}\n{textwrap.indent(str(reason), '  ')}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{good} of {len(scenarios)} {verdict}; traces and logs are in {options.runs}")
    return 0 if good == len(scenarios) else 1


if __name__ == "__main__":
    try:
        sys.exit(run(arguments()))
    except (ProbeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
