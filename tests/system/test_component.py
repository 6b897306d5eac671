"""Switching the component on and off, its report, and what it costs a job that does not need it."""

import re
import subprocess

import pytest
from launcher import HOST, KERNELS, Machine

HOST_ONLY = "Alone.HostBuffers*"


def test_an_unchanged_binary_with_the_component_on_and_off(launcher):
    bench = [launcher.collgpu, "bench", "--memory", "host", "--sizes", "4K", "--samples", "10"]
    folder = launcher.build / "prefix/lib/coll-gpu"
    on = {"mca_base_component_path": f"{folder}:SYSTEM_DEFAULT", "coll_gpu_host_buffers": 1}
    # Two checked calls, two to warm up, ten timed, and one within MPI_Comm_split_type.
    totals = (15, 14 * 4096 + (24 if launcher.is_open_mpi_5 else 16))

    result = launcher.run(
        Machine(gpus=0, mca=on | {"coll_gpu_algorithm": "two_shot"}), bench
    ).succeeded()
    assert result.report == {("two_shot", HOST): totals}

    result = launcher.run(Machine(gpus=0, mca=on | {"coll_gpu_host_buffers": 0}), bench).succeeded()
    assert result.report == {("stock", ""): totals}

    result = launcher.run(Machine(gpus=0, mca=on | {"coll": "^gpu"}), bench).succeeded()
    assert "coll-gpu" not in result.output.replace(str(folder), "")  # PMIx 5 warns of the folder.


def test_the_report_gives_reasons_for_staging(launcher):
    result = launcher.gtest(Machine(ranks=2), "Staging.*").succeeded_quietly()
    assert result.report["staged", "before the next vote"][0] == 3
    assert result.report["staged", "inter-communicator"] == (1, 8)
    assert result.report["staged", "no kernel for the datatype or operator"][0] == 5
    assert result.report_of("ineighbor_alltoallw") == {
        ("staged", "neighbourhood collective"): (1, 8)
    }


def test_the_report_is_for_rank_0_every_rank_or_none(launcher):
    for level in range(3):
        output = (
            launcher.gtest(Machine(ranks=2, mca={"coll_gpu_report": level}), HOST_ONLY)
            .succeeded()
            .output
        )
        assert output.count("coll-gpu rank") == level


def test_host_buffers_get_stock_bits_and_never_start_cuda(launcher):
    on = launcher.gtest(Machine(ranks=5), HOST_ONLY).succeeded_quietly()
    off = launcher.gtest(Machine(ranks=5, mca={"coll": "^gpu"}), HOST_ONLY).succeeded()
    assert set(on.report) == {("stock", "")}
    assert re.search(r"digest \d+", on.output)[0] == re.search(r"digest \d+", off.output)[0]


def test_device_memory_is_bounded(launcher):
    result = launcher.gtest(Machine(ranks=2, gpus=2), "Alone.Scratch*").succeeded_quietly()
    assert "two_shot" in result.paths(KERNELS)


def test_the_emulated_gpu_crashes_stock_open_mpi_as_a_real_one_does(emulated):
    result = emulated.gtest(Machine(ranks=2, mca={"coll": "^gpu"}), "Results.AnyCount")
    assert "Segmentation fault" in result.output


def test_another_open_mpi_is_declined(launcher):
    machine = Machine(ranks=2, env={"LD_PRELOAD": launcher.build / "tests/rigs/other_abi.so"})
    result = launcher.gtest(machine, HOST_ONLY).succeeded()
    assert result.output.count("built for another Open MPI") == 1
    assert "ompi_communicator_t has" in result.output
    assert not result.report


def test_ompi_info_lists_the_parameters_of_the_manual(launcher, pytestconfig):
    command = [launcher.collgpu, "exec", "ompi_info", "--param", "coll", "gpu", "--parsable"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    manual = (pytestconfig.rootpath / "docs/usage.md").read_text()
    assert "coll_gpu_priority:value:95" in listed
    assert set(re.findall(r"param:(coll_gpu_\w+):value", listed)) == set(
        re.findall(r"^\| `(coll_gpu_\w+)`", manual, re.M)
    )


def test_the_manual_explains_every_message(pytestconfig):
    root = pytestconfig.rootpath
    first_lines = re.findall(
        r"^\[.*\]\n(.*)", (root / "src/coll_gpu/help-coll-gpu.txt").read_text(), re.M
    )
    manual = (root / "docs/troubleshooting.md").read_text()
    keys = re.findall(r"^\| `([^`]+)`", manual, re.M) + re.findall("watchdog on node0 (.*)", manual)
    assert len(first_lines) > 10
    assert [line for line in first_lines if not any(key in line for key in keys)] == []


def test_a_component_for_the_other_series_is_declined(launcher, pytestconfig):
    other = pytestconfig.getoption("--other-build")
    if not other:
        pytest.skip("needs --other-build")
    program = [launcher.build / "tests/mpi_tests", f"--gtest_filter={HOST_ONLY}"]
    result = launcher.run(Machine(ranks=2), [f"{other}/prefix/bin/collgpu", "exec", *program])
    assert result.succeeded().output.count("built for another Open MPI") == 1
    assert re.search(r"this is Open MPI (4.*was 5|5.*was 4)", result.output) and not result.report


def test_mpi_sessions(launcher):
    if not launcher.is_open_mpi_5:
        pytest.skip("needs Open MPI 5")
    result = launcher.gtest(Machine(2, gpus=2), "Alone.ACommunicatorMayCome*")
    assert result.succeeded_quietly().paths(KERNELS)


def test_verbose_prints_the_hierarchy_and_each_choice_once(emulated):
    machine = Machine(gpus=2, nodes="0,0,1,1", mca={"coll_gpu_verbose": 1})
    output = emulated.gtest(machine, "Alone.EachCall*").succeeded().output
    assert output.count("4 ranks: awake; nodes: 2, each with 2 to 2 ranks") == 1
    assert len(re.findall(r"node [01]: GPUs: 2; P2P: NVSwitch; islands: 1;", output)) == 2
    choices = re.findall(r"allreduce of up to (\d+) bytes: \w+\+\w+, ", output)
    assert len(choices) == len(set(choices)) >= 5, output


def test_a_profiler_sees_collectives_and_their_phases(emulated):
    profiler = {"NVTX_INJECTION64_PATH": emulated.build / "tests/emulator/libcuda.so.1"}
    machine = Machine(2, gpus=2, env_of={0: profiler})
    output = emulated.gtest(machine, "Alone.EveryKindOf*:Staging.AUser*").succeeded().output
    assert set(re.findall("^range (.*)", output, re.M)) >= {
        *("allreduce", "ialltoallw", "scan_init", "set up", "prove links", "check in"),
        *("plan and map", "one_shot", "stage in", "stage out"),
    }


def test_the_first_call_does_not_wait_for_a_slow_hook_on_frees(emulated):
    mca = {"coll_gpu_verbose": 1}
    machine = Machine(2, ucx_with_cuda=True, mca=mca, env_of={1: {"EMULATED_HOOK_MS": 1000}})
    result = emulated.gtest(machine, "Results.AnyCount:Cuda.FreedMemory*").succeeded_quietly()
    assert re.search(r"kept: not yet.*allreduce of up to.*kept: yes", result.output, re.S)
    assert "one_for_all" in result.paths(KERNELS)
