"""The tables of the blocking allreduce."""

import statistics
from tempfile import NamedTemporaryFile

from benchmarks.jobs import MODES, Job, Rig, Row
from benchmarks.markdown import Times, columns, fastest, heading, line, row

NETWORK_ALGORITHMS = ("recursive_doubling", "tree", "ring")


def medians(rows: list[Row], column: str = "time_us") -> Times:
    return {
        int(size): statistics.median(float(its[column]) for its in rows if its["bytes"] == size)
        for size in dict.fromkeys(its["bytes"] for its in rows)
    }


def repeated(rig: Rig, job: Job, runs: int) -> list[Row]:
    return [its for _ in range(runs) for its in rig.bench(job)]


def under_mps(rig: Rig, runs: int) -> None:
    for ranks in (2, 4, 8):
        job = Job(ranks).with_options("--time 50")
        nccl = medians(repeated(rig, rig.nccl(job), runs))
        heading(f"{ranks} ranks, MPS", list(nccl))
        row("NCCL", nccl)
        for name, ours in {
            "one rank per GPU": rig.ours(job, "one rank per GPU"),
            "one rank per GPU, plain UCX": rig.ours(job, "one rank per GPU", False),
            "defaults": rig.ours(job),
        }.items():
            row(name, medians(repeated(rig, ours, runs)), nccl)


def time_sliced(rig: Rig, _runs: int) -> None:
    cases = {size: f"--sizes {size}" for size in (16 << 4 * step for step in range(7))}
    step = "--kernel --sizes 16"
    for ranks in (4, 8):
        job = Job(ranks, mps=False).with_options("--time 50")
        jobs = {"stock": rig.stock(job), "UCC": rig.ucc(job), "defaults": rig.ours(job)}
        jobs["defaults, plain UCX"] = rig.ours(job, ucx_with_cuda=False)
        times = {name: rig.time_cases(jobs[name], [*cases.values(), step]) for name in jobs}
        for title, shown in (("no MPS", cases), ("no MPS, a kernel before each call", {16: step})):
            rows = {name: {size: times[name][shown[size]] for size in shown} for name in jobs}
            heading(f"{ranks} ranks, {title}", list(shown))
            for name, job in jobs.items():
                row(name, rows[name], fastest(rows["stock"], rows["UCC"]) if job.ours else None)


def on_host(rig: Rig, runs: int) -> None:
    job = rig.ours(Job(4, mps=False).with_options("--memory host --versus stock --max 16M"))
    preludes = {
        "none": "before CUDA starts",
        "cuda": "after CUDA starts",
        "device-call": "beside device calls",
    }
    for prelude, situation in preludes.items():
        rows = repeated(rig, job.with_options(f"--prelude {prelude} --time 100"), runs)
        stock = medians(rows, "stock_us")
        if prelude == "none":
            heading("4 ranks, host buffers", list(stock))
        row("stock", stock)
        row(f"loaded, {situation}", medians(rows), stock)


def first_calls(rig: Rig, runs: int) -> None:
    job = Job(8).with_options("--first-call --sizes 4K")
    columns("8 ranks, MPS, ms", "the job's first call", "a later communicator's")
    for mode in MODES:
        rows = repeated(rig, rig.ours(job, mode), runs)
        first, later = (medians(rows, column)[4096] / 1e3 for column in ("time_us", "later_us"))
        line(mode, f"{first:.0f}", f"{later:.2f}")


def between_nodes(rig: Rig, _runs: int) -> None:
    for nodes, ranks in ((2, 4), (4, 1)):
        bare = rig.on_nodes(nodes, ranks)
        job = bare.with_options("--sizes 16,256,4K,64K,1M,16M,64M --time 100")
        stock, ucc = medians(rig.bench(rig.stock(job))), medians(rig.bench(rig.ucc(job)))
        heading(f"{nodes} nodes x {ranks}, MPS", list(stock))
        row("stock", stock)
        row("UCC", ucc)
        row("stock, host buffers", medians(rig.bench(rig.stock(job.with_options("--memory host")))))

        job = job.with_options(" ".join(f"--versus {name}" for name in NETWORK_ALGORITHMS))
        with NamedTemporaryFile() as tuning:
            rig.start(rig.ours(bare), rig.collgpu, "tune", "--max", "16M", "--output", tuning.name)
            for name, file in (("defaults", ""), ("tuned", tuning.name)):
                rows = rig.bench(rig.ours(job.with_env(OMPI_MCA_coll_gpu_tuning_file=file)))
                automatic = medians(rows)
                best = fastest(*(medians(rows, f"{name}_us") for name in NETWORK_ALGORITHMS))
                row(name, automatic, fastest(stock, ucc))
                row("the same / best forced", {size: automatic[size] / best[size] for size in best})
