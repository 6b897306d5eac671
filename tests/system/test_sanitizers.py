"""The component's host code under ASan with UBSan, and its threads under TSan."""

import subprocess

import pytest
from launcher import EVERYDAY, Machine

THREADS = "Requests.*:Mpi.TwoThreads*:Cuda.Freed*:Cuda.AThread*:Collectives.BuffersThat*"
FAILING = "Alone.EveryKindOfCall*:Alone.EveryFormOfAStaged*"
OPTIONS = {
    # Open MPI leaks, so test_endurance.py watches the heap instead.
    "ASAN_OPTIONS": "detect_leaks=0",
    # Open MPI, UCX and the emulator synchronise in ways that TSan cannot see.
    "TSAN_OPTIONS": "ignore_noninstrumented_modules=1",
    # Its hooks into the C library collide with theirs.
    "UCX_MEM_EVENTS": "no",
}


def run_under(sanitizer, launcher, machine, tests):
    command = ["g++", f"-print-file-name=lib{sanitizer}.so"]
    runtime = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    folder = launcher.build / "tests" / sanitizer
    machine.mca |= {"memory": "^patcher", "coll_gpu_watchdog": 100}
    machine.env |= OPTIONS | {"OMPI_MCA_mca_base_component_path": f"{folder}:SYSTEM_DEFAULT"}
    driver = launcher.environment_of(machine).get("LD_PRELOAD", "")
    preload = f"LD_PRELOAD={runtime}:libstdc++.so.6:{driver}"
    # Both need an address space that is laid out as they expect.
    program = ["setarch", "-R", "env", preload, launcher.build / "tests/mpi_tests"]
    result = launcher.run(machine, [*program, f"--gtest_filter={tests}"]).succeeded()
    assert "Sanitizer" not in result.output and result.report, result.output
    assert ("collective failed" in result.output) == (tests == FAILING), result.output


@pytest.mark.parametrize(
    ("machine", "tests"),
    [
        pytest.param(Machine(3, gpus=2, ucx_with_cuda=True), EVERYDAY, id="one node"),
        pytest.param(Machine(3, gpus=2, nodes="0,1,0"), EVERYDAY, id="two nodes"),
        pytest.param(
            Machine(3, gpus=2, nodes="0,1,0", env={"EMULATED_FAIL": "cuMemcpyAsync:1:9"}),
            FAILING,
            id="failures",
        ),
    ],
)
def test_addresses_and_undefined_behaviour(emulated, machine, tests):
    run_under("asan", emulated, machine, tests)


@pytest.mark.parametrize(
    "machine",
    [Machine(2, ucx_with_cuda=True), Machine(3, gpus=2, nodes="0,1,0")],
    ids=["one node", "two nodes"],
)
def test_threads(emulated, machine):
    run_under("tsan", emulated, machine, THREADS)
