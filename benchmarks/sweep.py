"""Random calls as users make them, each against the fastest peer that gets it right."""

import random
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.collectives import JOB, MOVEMENTS, REDUCTIONS, time_rows
from benchmarks.examples import folder_of_examples, time_steps
from benchmarks.jobs import MODES, ROOT, Job, Rig
from benchmarks.markdown import columns, heading, line, number, row, size_name

COLLECTIVES = ("allreduce", *REDUCTIONS, "exscan", *MOVEMENTS, "alltoallw")
TYPES = ("--type double", "--type complex", "--type int8", "--type double-int --op maxloc")
HABITS = (
    *(f"--memory {kind}" for kind in ("pool", "vmm", "managed")),
    *("--buffers rotating", "--buffers fresh", "--kernel", "--offset 4", "--type int8 --offset 1"),
)
# A peer that reduces on the CPU takes up to minutes beyond this, so it runs only where it may win.
HOST_BYTES = 4 << 20


@dataclass(frozen=True)
class Case:
    collective: str
    size: int
    form: str = "blocking"
    habit: str = ""

    def options(self) -> str:
        return f"--collective {self.collective} --form {self.form} --sizes {self.size} {self.habit}"

    @property
    def reduces(self) -> bool:
        return self.collective not in (*MOVEMENTS, "alltoallw")

    @property
    def suits_nccl(self) -> bool:
        """Its build may have only float sums."""
        return self.collective == "allreduce" and not {"--type", "--receive-memory"} & set(
            self.habit.split()
        )


@dataclass(frozen=True)
class Outcome:
    case: Case
    time: float
    peer: str
    peer_time: float
    # For a request that has lost to a blocking call: the best of the peers' own requests.
    best_request: tuple[float, str] | None = None

    @property
    def ratio(self) -> float:
        return self.peer_time / self.time

    @property
    def loses_like_for_like(self) -> bool:
        if self.case.form == "blocking":
            return self.ratio < 1
        return self.ratio < 1 and self.best_request is not None and self.best_request[0] < self.time

    def __str__(self) -> str:
        case = self.case
        call = f"{case.form} {case.collective} of {size_name(case.size)} {case.habit}".strip()
        text = f"{call}: {number(self.time)} µs, {self.peer} {number(self.peer_time)}"
        if self.best_request and self.ratio < 1:
            text += f" (nonblocking, {self.best_request[1]} {number(self.best_request[0])})"
        return text


def draw_size(dice: random.Random, most_bytes: int) -> int:
    return int(8 * (most_bytes / 8) ** dice.random())


def draw_cases(dice: random.Random, most_bytes: int) -> list[Case]:
    def size() -> int:
        return draw_size(dice, most_bytes)

    forms = ("blocking", "blocking", "nonblocking", "persistent")
    cases = [Case(name, size(), dice.choice(forms)) for name in COLLECTIVES]
    cases += [Case("allreduce", size(), habit=habit) for habit in (*TYPES, *HABITS, "--in-place")]
    return [*cases, Case("allreduce", dice.randint(8, 64), habit="--receive-memory host")]


def best_peers(rig: Rig, job: Job, cases: list[Case], form: str) -> dict[Case, tuple[float, str]]:
    best: dict[Case, tuple[float, str]] = {}
    options = {case: replace(case, form=form).options() for case in cases}

    def run(name: str, peer: Job, suitable: list[Case]) -> None:
        times = rig.time_cases(peer, [options[case] for case in suitable])
        for case in suitable:
            if time := times.get(options[case]):
                best[case] = min(best.get(case, (time, name)), (time, name))

    if job.mps and not job.nodes and form == "blocking":
        run("NCCL", rig.nccl(job), [case for case in cases if case.suits_nccl])
    short = [case for case in cases if case.size <= HOST_BYTES]
    # UCC leaves these to stock, which reduces on the CPU like a copy by hand, but more slowly.
    lacked = [case for case in cases if "scan" in case.collective or "maxloc" in case.habit]
    run("UCC", rig.ucc(job), [case for case in cases if case not in lacked])
    run("stock", rig.stock(job), [case for case in cases if case in short or not case.reduces])
    slow = job.nodes or not job.mps
    run("by hand", rig.by_hand(job), cases if slow else short)
    return best


def compare(rig: Rig, job: Job, cases: list[Case]) -> dict[str, list[Outcome]]:
    """By mode. The peers make blocking calls, which is their fastest form and the one all have."""
    peers = best_peers(rig, job, cases, "blocking")
    times = {
        mode: rig.time_cases(rig.ours(job, mode), [case.options() for case in cases])
        for mode in (MODES if job.mps else ["defaults"])
    }
    lost = [
        case
        for case, (time, _) in peers.items()
        if case.form != "blocking" and any(ours[case.options()] > time for ours in times.values())
    ]
    requests = best_peers(rig, job, lost, "nonblocking")
    return {
        mode: [
            Outcome(case, ours[case.options()], peer, time, requests.get(case))
            for case, (time, peer) in peers.items()
        ]
        for mode, ours in times.items()
    }


def sweep(rig: Rig, seed: int) -> None:
    dice = random.Random(seed)
    settings = {"3 ranks": Job(3), "2 nodes x 2": rig.on_nodes(2, 2)}
    settings["3 ranks, no MPS"] = Job(3, mps=False)
    settings |= {f"{ranks} ranks": Job(ranks) for ranks in (8, 2, 5)}
    columns(f"Seed {seed}", "calls", "speed-up, mean", "median", "slower", "like for like", "worst")
    everything: list[Outcome] = []

    def report(setting: str, by_mode: dict[str, list[Outcome]]) -> None:
        for mode, outcomes in by_mode.items():
            summarise(f"{setting}, {mode}", outcomes)
            everything.extend(outcomes)

    for name, job in settings.items():
        cases = draw_cases(dice, 1 << 30 if job.mps and not job.nodes else 32 << 20)
        report(name, compare(rig, job.with_options("--time 10"), cases))

    def from_fortran(job: Job, sizes: list[int]) -> list[float]:
        density = str(folder_of_examples(rig) / "density")
        return [time for size in sizes for time in time_steps(rig, job, density, str(size // 8))]

    def from_python(job: Job, sizes: list[int]) -> list[float]:
        script = str(ROOT / "benchmarks/from_python.py")
        return time_steps(rig, job, sys.executable, script, *map(str, sizes))

    for language, count, caller in (("Fortran", 4, from_fortran), ("mpi4py", 12, from_python)):
        sizes = sorted(draw_size(dice, 1 << 30) // 8 * 8 for _ in range(count))
        report(f"4 ranks, from {language}", compare_program(rig, sizes, caller))
    summarise("all", everything, most_listed=1)


def compare_program(
    rig: Rig, sizes: list[int], caller: Callable[[Job, list[int]], list[float]]
) -> dict[str, list[Outcome]]:
    """Allreduces of doubles, back to back. The peers run the same program."""
    job = Job(4)
    best = [(time, "UCC") for time in caller(rig.ucc(job), sizes)]
    for index, time in enumerate(caller(rig.stock(job), [s for s in sizes if s <= HOST_BYTES])):
        best[index] = min(best[index], (time, "stock"))
    return {
        mode: [
            Outcome(Case("allreduce", size), time, peer, peer_time)
            for size, time, (peer_time, peer) in zip(
                sizes, caller(rig.ours(job, mode), sizes), best, strict=True
            )
        ]
        for mode in MODES
    }


def summarise(name: str, outcomes: list[Outcome], most_listed: int = 10) -> None:
    ratios = [outcome.ratio for outcome in outcomes]
    mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
    worst = sorted(outcomes, key=lambda outcome: outcome.ratio)[: min(max(1, slower), most_listed)]
    line(
        name,
        str(len(ratios)),
        f"**{mean:.2f}**",
        f"{statistics.median(ratios):.2f}",
        str(slower),
        str(sum(outcome.loses_like_for_like for outcome in outcomes)),
        "<br>".join(map(str, worst)),
    )


def variety(rig: Rig, _runs: int) -> None:
    """Each type, alignment and habit against aligned floats of the same bytes."""
    sizes = (16, 1008, 50_000, 777_776, 5_555_552, 123_456_784)
    habits = ("", *TYPES, "--in-place", *HABITS)
    options = {f"`{habit}`" if habit else "float": habit for habit in habits}
    for mode in MODES:
        times = time_rows(rig, rig.ours(JOB, mode), options, sizes)
        heading(f"4 ranks, MPS, {mode}", sizes)
        for name, its in times.items():
            row(name, its, None if name == "float" else times["float"])


def by_blocks(rig: Rig, _runs: int) -> None:
    columns("Thread blocks a rank", "256 MiB allreduce, µs", "bus GB/s")
    job = rig.ours(JOB, "one rank per GPU").with_options("--sizes 256M")
    for blocks in (4, 8, 16, 32, 64):
        (its,) = rig.bench(job.with_env(OMPI_MCA_coll_gpu_max_blocks=str(blocks)))
        line(str(blocks), number(float(its["time_us"])), its["busbw_gbs"])
