"""The time per step of the programs in examples/."""

import re
import sys
from pathlib import Path

from benchmarks.jobs import MODES, ROOT, Job, Rig
from benchmarks.markdown import columns, line, number


def folder_of_examples(rig: Rig) -> Path:
    return Path(rig.collgpu).parents[2] / "examples"  # scripts/test builds them.


def time_steps(rig: Rig, job: Job, *program: str) -> list[float]:
    """Those that the program prints; none if it fails."""
    run = rig.start(job, *program)
    found = re.findall(r"([\d.]+) us per", run.stdout) if run.returncode == 0 else []
    return [float(time) for time in found]


def steps(rig: Rig, _runs: int) -> None:
    folder = folder_of_examples(rig)
    programs = {f"`{name}`": [str(folder / name)] for name in ("cg", "transpose", "density")}
    programs["`density 4`"] = [str(folder / "density"), "4"]
    programs["`gradients.py`"] = [sys.executable, str(ROOT / "examples/gradients.py")]

    job = Job(4)
    jobs = {"stock": rig.stock(job), "UCC": rig.ucc(job), **{m: rig.ours(job, m) for m in MODES}}
    columns("4 ranks, MPS, µs per step", *jobs)
    for name, program in programs.items():
        runs = [time_steps(rig, its, *program) for its in jobs.values()]
        line(name, *(number(times[0] if times else None) for times in runs))
