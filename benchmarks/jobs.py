"""Starts a job under coll-gpu or under one of its peers."""

import csv
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

ROOT = Path(__file__).resolve().parent.parent
MODES = {"defaults": "0", "one rank per GPU": "1"}  # coll_gpu_separate_gpus
Row = dict[str, str]  # Of collgpu bench --csv.


@dataclass(frozen=True)
class Job:
    ranks: int
    mps: bool = True
    mpirun: str = "mpirun"
    ours: bool = False
    nodes: str = ""
    env: dict[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()

    def with_env(self, **env: str) -> "Job":
        return replace(self, env=self.env | env)

    def with_options(self, options: str) -> "Job":
        return replace(self, options=(*self.options, *options.split()))

    def with_libraries(self, folder: str) -> "Job":
        return self.with_env(LD_LIBRARY_PATH=f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}")

    def with_system_mpi(self) -> "Job":
        return self.with_env(OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,vader")


@contextmanager
def holding(wrapper: Sequence[str], variable: str) -> Iterator[str]:
    """Keeps what `wrapper` sets up, and gives the value of a shell variable within it."""
    command = [*wrapper, "sh", "-c", f'echo "${variable}"; exec cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout is not None
        yield holder.stdout.readline().decode().strip()


def require_success(done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(done.args)}\n{done.stdout}{done.stderr}")


def rows_in(output: str) -> list[Row]:
    return list(csv.DictReader(line for line in output.splitlines() if line.count(",") >= 9))


@dataclass
class Rig:
    """The installations to compare. `stack` keeps the MPS daemon and the nodes."""

    collgpu: str
    peer_mpi: str
    ucx_with_cuda: str
    nccl_folder: str
    stack: ExitStack
    mps_folder: str = ""

    def ours(self, job: Job, mode: str = "defaults", ucx_with_cuda: bool = True) -> Job:
        job = replace(job.with_system_mpi(), ours=True)
        job = job.with_env(
            OMPI_MCA_coll_gpu_timeout="10", OMPI_MCA_coll_gpu_separate_gpus=MODES[mode]
        )
        return job.with_libraries(self.ucx_with_cuda) if ucx_with_cuda else job

    def stock(self, job: Job) -> Job:
        job = replace(job, mpirun=f"{self.peer_mpi}/bin/mpirun")
        job = job.with_env(OMPI_MCA_opal_cuda_support="1", OMPI_MCA_pml="ucx", UCX_NET_DEVICES="lo")
        job = job.with_env(
            OMPI_MCA_pml_ucx_tls="any", OMPI_MCA_pml_ucx_devices="any", OMPI_MCA_btl="self"
        )
        return job.with_libraries(f"{self.peer_mpi}/lib")

    def ucc(self, job: Job) -> Job:
        return self.stock(job).with_env(
            OMPI_MCA_coll_ucc_enable="1", OMPI_MCA_coll_ucc_priority="100"
        )

    def by_hand(self, job: Job) -> Job:
        return self.stock(job).with_options("--by-hand")

    def nccl(self, job: Job) -> Job:
        # The ranks' kernels must all fit on the one GPU.
        blocks = str({2: 32, 3: 32, 4: 28, 5: 24, 8: 16}[job.ranks])
        job = job.with_system_mpi().with_libraries(self.nccl_folder).with_options("--nccl")
        job = job.with_env(
            NCCL_MULTI_RANK_GPU_ENABLE="1", NCCL_MIN_CTAS=blocks, NCCL_MAX_CTAS=blocks
        )
        return job.with_env(
            NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_NVLS_ENABLE="0", NCCL_RAS_ENABLE="0"
        )

    def on_nodes(self, nodes: int, ranks: int) -> Job:
        """Over loopback TCP, with `ranks` on each."""
        holders = [
            self.stack.enter_context(holding(["unshare", "--ipc"], "$")) for _ in range(nodes)
        ]
        job = Job(nodes * ranks, nodes=",".join(str(i // ranks) for i in range(nodes * ranks)))
        return job.with_env(NODE_IPC_HOLDERS=",".join(holders), UCX_TLS="tcp,cuda_copy,sm,self")

    def start(self, job: Job, *program: str) -> subprocess.CompletedProcess[str]:
        """Only a peer may fail, since those crash on some calls and get others wrong."""
        if job.mps:
            variable = "CUDA_MPS_PIPE_DIRECTORY"
            self.mps_folder = self.mps_folder or self.stack.enter_context(
                holding([str(ROOT / "tests/rigs/with-mps")], variable)
            )
            job = job.with_env(**{variable: self.mps_folder})
        command = [job.mpirun, "--allow-run-as-root", "--bind-to", "core", "--timeout", "120"]
        command += ["-np", str(job.ranks), "env", *map("=".join, job.env.items())]
        command += [str(ROOT / "tests/rigs/loopback-node"), job.nodes] if job.nodes else []
        command += [self.collgpu, "exec"] if job.ours else []
        command += [*program, *job.options]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if job.ours:
            require_success(done)
        return done

    def bench(self, job: Job) -> list[Row]:
        done = self.start(job, self.collgpu, "bench", "--csv")
        require_success(done)
        return rows_in(done.stdout)

    def time_cases(self, job: Job, cases: Sequence[str]) -> dict[str, float]:
        """Each case is the options of one row. Those that a peer fails on get no time."""
        times: dict[str, float] = {}
        while cases:
            with NamedTemporaryFile("w") as file:
                print(*cases, sep="\n", file=file, flush=True)
                done = self.start(job, self.collgpu, "bench", "--csv", "--cases", file.name)
            rows = rows_in(done.stdout)
            for case, row in zip(cases, rows, strict=False):
                if row["wrong"] == "0":
                    times[case] = float(row["time_us"])
            cases = cases[len(rows) + 1 :]
        return times
