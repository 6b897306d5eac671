"""The time per step of the programs in examples/."""

import re
import sys
from pathlib import Path

from benchmarks.jobs import MODES, ROOT, Job, Rig
from benchmarks.markdown import columns, line, number


def steps(rig: Rig, _runs: int) -> None:
    folder = Path(rig.collgpu).parents[2] / "examples"  # scripts/test builds them.
    programs = {f"`{name}`": [str(folder / name)] for name in ("cg", "transpose", "density")}
    programs["`density 4`"] = [str(folder / "density"), "4"]
    programs["`gradients.py`"] = [sys.executable, str(ROOT / "examples/gradients.py")]

    job = Job(4)
    jobs = {"stock": rig.stock(job), "UCC": rig.ucc(job), **{m: rig.ours(job, m) for m in MODES}}
    columns("4 ranks, MPS, µs per step", *jobs)
    for name, program in programs.items():
        runs = [rig.start(its, *program) for its in jobs.values()]
        found = [re.search(r"([\d.]+) us per", run.stdout * (run.returncode == 0)) for run in runs]
        line(name, *(number(float(time[1]) if time else None) for time in found))
