"""The tables of the other collectives and forms, at 4 ranks under MPS."""

from benchmarks.jobs import MODES, Job, Rig
from benchmarks.markdown import Times, columns, fastest, heading, line, number, row

REDUCTIONS = ("reduce", "reduce_scatter", "reduce_scatter_block", "scan")
MOVEMENTS = (
    "bcast",
    *(name + v for name in ("allgather", "alltoall", "gather", "scatter") for v in ("", "v")),
)
SIZES = (64, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20)
JOB = Job(4).with_options("--time 20")


def time_rows(
    rig: Rig, job: Job, options: dict[str, str], sizes: tuple[int, ...] = SIZES
) -> dict[str, Times]:
    """In a single job, for each of the named `options`."""
    cases = {(name, size): f"{options[name]} --sizes {size}" for name in options for size in sizes}
    times = rig.time_cases(job, list(cases.values()))
    return {
        name: {size: times[cases[name, size]] for size in sizes if cases[name, size] in times}
        for name in options
    }


def against_peers(rig: Rig, _runs: int) -> None:
    options = {name: f"--collective {name}" for name in (*REDUCTIONS, *MOVEMENTS)}
    stock = time_rows(rig, rig.stock(JOB), options)
    options["iallreduce"] = "--form nonblocking"  # Stock crashes on it.
    ucc = time_rows(rig, rig.ucc(JOB), options)
    ours = {mode: time_rows(rig, rig.ours(JOB, mode), options) for mode in MODES}
    heading("4 ranks, MPS", SIZES)
    for name in options:
        peer = fastest(stock.get(name, {}), ucc[name])
        row(f"**{name}**, best peer", peer)
        for mode in MODES:
            row(mode, ours[mode][name], peer)


def forms(rig: Rig, _runs: int) -> None:
    sizes = (64, 64 << 10, 1 << 20, 64 << 20)
    options = {
        "nonblocking": "--form nonblocking",
        "persistent": "--form persistent",
        "alltoall": "--collective alltoall",
        "alltoallw of subarrays": "--collective alltoallw --subarrays",
        "blocking": "",
    }
    for mode in MODES:
        job = rig.ours(JOB, mode)
        times = time_rows(rig, job, options, sizes)
        reproducible = job.with_env(OMPI_MCA_coll_gpu_reproducible="1")
        times |= time_rows(rig, reproducible, {"reproducible": ""}, sizes)
        heading(f"4 ranks, MPS, {mode}", sizes)
        names = list(times)
        for plain, other in zip(names[::2], names[1::2], strict=True):
            row(plain, times[plain])
            row(other, times[other], times[plain])


def overlap(rig: Rig, _runs: int) -> None:
    columns("64 MiB allreduce", "alone", "a kernel as long", "both", "hidden")
    for mode in MODES:
        for form in ("nonblocking", "persistent"):
            (its,) = rig.bench(
                rig.ours(JOB, mode).with_options(f"--form {form} --sizes 64M --overlap")
            )
            alone, kernel, both = (float(its[f"{c}_us"]) for c in ("time", "kernel", "overlapped"))
            hidden = 1 - (both - kernel) / alone
            line(f"{mode}, {form}", *map(number, (alone, kernel, both)), f"{hidden:.0%}")

    cases = [f"--sizes 16 --samples 101 --busy-gpu {length}" for length in (10, 100, 2000)]
    columns("16 B beside a kernel that fills the GPU, with blocks of", "10 µs", "100 µs", "2 ms")
    for name, job in {"stock": rig.stock(JOB), **{m: rig.ours(JOB, m) for m in MODES}}.items():
        line(name, *map(number, map(rig.time_cases(job, cases).get, cases)))
