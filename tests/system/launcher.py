"""Starts MPI jobs on a described machine, and reads the component's report."""

import os
import re
import shlex
import subprocess
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pytest

TOPOLOGIES = Path(__file__).resolve().parent.parent / "topologies"
RIGS = Path(__file__).resolve().parent.parent / "rigs"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
KERNELS = "kernels"  # Details in the report.
HOST = "through host memory"
EVERYDAY = "-Alone.*:Huge.*:Long.*"  # The MPI tests that may share a job.
COLLECTIVES = [
    *("allreduce", "reduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan", "bcast"),
    *(name + v for name in ("allgather", "gather", "scatter", "alltoall") for v in ("", "v")),
    "alltoallw",
]
REPORT_LINE = re.compile(r"^coll-gpu +\d+  (\w+) +(\S+) +(\d+) +(\d+) +[\d.]+ *(.*)$", re.M)


@dataclass
class Machine:
    ranks: int = 4
    gpus: int = 1  # on each node; with none, there is no driver either
    mps: bool = False
    ucx_with_cuda: bool = False
    nodes: str = ""  # the node of each rank, over loopback: "0,0,1"
    hosts: str = ""  # or mpirun's -H for namespace nodes: "n1:2,n2:1"
    mca: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    env_of: dict = field(default_factory=dict)  # more of it, by rank


@dataclass
class Result:
    status: int
    output: str

    def report_of(self, collective):
        """(calls, bytes) by (path, detail)."""
        return {
            (path, detail): (int(calls), int(size))
            for name, path, calls, size, detail in REPORT_LINE.findall(self.output)
            if name == collective
        }

    @property
    def report(self):
        return self.report_of("allreduce")

    def paths(self, detail, collective="allreduce"):
        return {path for path, its_detail in self.report_of(collective) if its_detail == detail}

    def outcomes(self, ranks):
        """The different ones that the ranks printed. See tests/mpi/failing_test.cpp."""
        found = re.findall(r"outcomes ([+-]+)", self.output)
        assert len(found) == ranks, self.output
        return set(found)

    def succeeded(self):
        assert self.status == 0, self.output
        return self

    def succeeded_quietly(self):
        assert not re.search(
            r"coll-gpu[ :][a-z ]*(could not|found|failed)|UCX +(ERROR|WARN)", self.output
        ), self.output
        return self.succeeded()


def comes_true(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def isolated(before="", after="", kinds=("--ipc",)):
    """For `around`: shared memory and mounts of the job's own, with shell commands around it."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    script = f'{before or ":"} && "$@"; status=$?; {after or ":"}; exit $status'
    return ["unshare", *kinds, "--mount", *as_root, "sh", "-c", script, "-"]


@dataclass
class Launcher:
    build: Path
    real_gpu: bool
    ucx_with_cuda: str | None

    @cached_property
    def is_open_mpi_5(self):
        return " 5." in subprocess.check_output(["mpirun", "--version"], text=True)

    @property
    def collgpu(self):
        return self.build / "prefix/bin/collgpu"

    def tool(self, *arguments, **options):
        command = [str(word) for word in (self.collgpu, *arguments)]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        return Result(done.returncode, done.stdout)

    def gtest(self, machine, only=EVERYDAY, wrapper=(), **options):
        program = [self.build / "tests/mpi_tests", f"--gtest_filter={only}", "--gtest_color=no"]
        return self.run(machine, [*wrapper, self.collgpu, "exec", *program], **options)

    def run(self, machine, program, rig=None, mpirun=(), around=(), seconds=240):
        """`mpirun` holds options for it, and `around` a command that starts it."""
        mca = {"coll_gpu_report": 1, "coll_gpu_timeout": 60} | machine.mca
        env = machine.env | self._gpu_environment(machine, mca)
        command = [*around, "timeout", seconds]
        if self.real_gpu and machine.mps:
            command.insert(0, RIGS / "with-mps")
        if machine.hosts:
            command += [RIGS / "cluster.sh", "mpirun", "-H", machine.hosts]
            env |= {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "eth0"}
        else:
            if self.is_open_mpi_5:  # It keeps to loopback only where there is nothing else.
                command += isolated("ip link set lo up && mount -t sysfs sysfs /sys", "", ["--net"])
            command += ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
            mca = {"btl": "self,vader", "oob_tcp_if_include": "lo", "pml": "ob1"} | mca
            if not self.real_gpu:
                mca["mpi_yield_when_idle"] = 1
        command += ["-np", machine.ranks, *mpirun]
        for name, value in mca.items():
            command += ["--mca", name, value]
        command += ["env", *(f"{name}={value}" for name, value in env.items())]
        for rank, own in machine.env_of.items():
            words = shlex.join(f"{name}={value}" for name, value in own.items())
            script = f'[ "$OMPI_COMM_WORLD_RANK" = {rank} ] && export {words}; exec "$@"'
            command += ["sh", "-c", script, "-"]
        if machine.nodes:
            command += [RIGS / "loopback-node", machine.nodes]
        done = subprocess.run(
            [str(word) for word in command + list(program)],
            env=os.environ | {"RIG": str(rig)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return Result(done.returncode, done.stdout)

    def environment_of(self, machine):
        return self._gpu_environment(machine, {})

    def _gpu_environment(self, machine, mca):
        if machine.gpus == 0:
            return {"COLLGPU_TEST_MEMORY": "host"}
        if not self.real_gpu:
            driver = self.build / "tests/emulator/libcuda.so.1"
            env = {"EMULATED_GPUS": machine.gpus, "EMULATED_MPS": int(machine.mps)}
            if machine.ucx_with_cuda:
                env["LD_PRELOAD"] = driver
            return env | {"LD_LIBRARY_PATH": driver.parent}

        if machine.gpus > 1:
            if machine.gpus < machine.ranks and not machine.nodes:
                pytest.skip("one real GPU cannot stand for several that are each shared")
            machine.mps = True
            mca["coll_gpu_separate_gpus"] = 1
        if not machine.ucx_with_cuda:
            return {}
        if not self.ucx_with_cuda:
            pytest.skip("needs --ucx-with-cuda")
        return {"LD_LIBRARY_PATH": f"{self.ucx_with_cuda}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
