"""Bad parameters and failed calls give their cause, and never a crash, a hang or a wrong sum."""

import re
import subprocess

import pytest
from launcher import HOST, Machine, isolated

CALLS = "Alone.EachCall*"
MPI_ERR_ARG = 13
MPI_ERR_OTHER = 16


def outcomes(result, ranks):
    return result.succeeded().outcomes(ranks)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        (
            "algorithm",
            "rink%s",
            'coll_gpu_algorithm is "rink%s": expected auto, one of one_for_all',
        ),
        ("separate_gpus", "perhaps", "coll_gpu_separate_gpus has a value of the wrong type"),
        ("report", "7", 'coll_gpu_report is "7": expected a whole number from 0 to 2'),
        ("p2p_distance", "far", "expected one of none, switch, bridge"),
        ("tuning_file", "/no/such", 'coll_gpu_tuning_file is "/no/such": cannot read it: No such'),
        ("tuning_file", __file__, 'line 1: expected "coll-gpu-tuning 1"'),
        ("topology_file", __file__, "is not a topology that hwloc can read"),
        ("timeout", "-1", 'coll_gpu_timeout is "-1"'),
        ("timeout", "soon", 'coll_gpu_timeout is "soon"'),
    ],
)
def test_a_bad_parameter_is_an_mpi_error(launcher, name, value, cause):
    result = launcher.gtest(Machine(ranks=2, mca={f"coll_gpu_{name}": value}), CALLS)
    assert result.status == MPI_ERR_ARG, result.output
    assert cause in result.output


@pytest.mark.parametrize(
    ("machine", "cause", "detail"),
    [
        (
            Machine(gpus=4, env={"EMULATED_FAIL": "cuMemAlloc:1:1"}),
            "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY",
            HOST,
        ),
        (
            Machine(gpus=4, env={"EMULATED_FAIL": "cuModuleLoadData:2:1"}),
            "cuModuleLoadData failed",
            HOST,
        ),
        (
            Machine(gpus=4, env={"EMULATED_FAIL": "cuIpcGetMemHandle:2:1"}),
            "cuIpcGetMemHandle failed",
            HOST,
        ),
        (
            Machine(ranks=3, gpus=3, env={"EMULATED_P2P": "110,110,001"}),
            "PEER_ACCESS_UNSUPPORTED",
            "kernels, islands",
        ),
        (
            Machine(ranks=3, gpus=3, env={"EMULATED_P2P": "111,11x,111"}),
            "local rank 1 to that of local rank 2 was lost",
            "kernels, islands",
        ),
        (
            Machine(ucx_with_cuda=True, env={"EMULATED_FAIL": "cuIpcOpenMemHandle:0:5"}),
            "could not map memory",
            HOST,
        ),
        (Machine(nodes="0,0,1,1", env={"UCX_TLS": "nonsense"}), "ucp_init failed", "set-up failed"),
        (
            Machine(nodes="0,0,1,1", env={"UCX_TLS": "self"}),
            "ucp_ep_create failed",
            "set-up failed",
        ),
    ],
    ids=[
        "full GPU",
        "no kernels",
        "no export",
        "no P2P",
        "lost writes",
        "no mapping",
        "no UCX",
        "no route",
    ],
)
def test_all_ranks_step_down_together_with_one_notice(emulated, machine, cause, detail):
    result = emulated.gtest(machine, CALLS)
    assert outcomes(result, machine.ranks) == {"++++++"}
    assert result.output.count(cause) == 1, result.output
    details = {its_detail for path, its_detail in result.report if path != "stock"}
    assert details <= {detail, HOST} and details


@pytest.mark.parametrize(
    ("machine", "failure"),
    [
        (Machine(gpus=4), "cuLaunchKernel:2:4"),
        (Machine(ucx_with_cuda=True), "cuLaunchKernel:0:3"),
        (
            Machine(gpus=2, nodes="0,0,1,1", mca={"coll_gpu_algorithm": "two_shot"}),
            "cuStreamQuery:3:1",
        ),
    ],
    ids=["kernels that wait", "the acting rank", "another node"],
)
def test_a_failed_cuda_call_is_an_mpi_error_on_every_rank(emulated, machine, failure):
    machine.env["EMULATED_FAIL"] = failure
    result = emulated.gtest(machine, CALLS)
    # A slow rank may hear of it while still in the call before.
    assert all(re.fullmatch(r"\+{0,2}-+", found) for found in outcomes(result, machine.ranks))
    assert f"{failure.split(':')[0]} failed with CUDA_ERROR_OUT_OF_MEMORY" in result.output


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (Machine(ranks=3, gpus=3), "different counts, datatypes or operators"),
        (
            Machine(nodes="0,0,1,1", gpus=2, env={"COLLGPU_TEST_ODD_RANKS": 0b1100}),
            "passed a different root, count, datatype or operator",
        ),
    ],
    ids=["on a node", "between nodes"],
)
def test_ranks_that_disagree_get_an_error(launcher, machine, cause):
    result = launcher.gtest(machine, "Alone.RanksThatDisagree*")
    assert outcomes(result, machine.ranks) == {"----"}
    assert result.output.count(cause) >= 4


@pytest.mark.parametrize(
    ("nodes", "mca"),
    [("", {}), ("0,1,1", {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"})],
    ids=["one node", "two nodes and pml ucx"],
)
def test_a_failure_while_staging_is_an_error_on_all_that_needed_the_data(emulated, nodes, mca):
    machine = Machine(ranks=3, nodes=nodes, mca=mca, env={"EMULATED_FAIL": "cuMemcpyAsync:1:1"})
    result = emulated.gtest(machine, "Alone.EveryFormOfAStaged*")
    assert outcomes(result, 3) == {"------"}
    assert "allreduce_init: cuMemcpyAsync failed" in result.output


def test_under_the_default_error_handler_a_failure_while_staging_ends_the_job(emulated):
    machine = Machine(ranks=3, env={"EMULATED_FAIL": "cuMemcpyAsync:1:1"})
    result = emulated.gtest(machine, "Staging.AUserOp*", seconds=20)
    assert result.status == MPI_ERR_OTHER and "cuMemcpyAsync failed" in result.output


def test_calls_on_host_memory_go_on_when_cuda_has_failed(emulated):
    machine = Machine(env={"EMULATED_FAIL": "cuPointerGetAttributes:1:1"})
    bench = [emulated.collgpu, "bench", "--memory", "host", "--prelude", "cuda", "--sizes", "4K"]
    result = emulated.run(machine, [emulated.collgpu, "exec", *bench]).succeeded_quietly()
    assert set(result.report) == {("stock", "")}


def test_calls_on_host_memory_go_on_with_a_driver_that_is_too_old(launcher, tmp_path):
    lacks_everything = subprocess.check_output(["cc", "-print-file-name=libm.so.6"], text=True)
    (tmp_path / "libcuda.so.1").symlink_to(lacks_everything.strip())
    machine = Machine(ranks=2, gpus=0, env={"LD_LIBRARY_PATH": tmp_path})
    assert launcher.gtest(machine, "Results.AnyCount").succeeded_quietly().report


def test_a_file_that_one_rank_lacks_is_an_error_on_all(launcher):
    machine = Machine(ranks=3, env_of={1: {"OMPI_MCA_coll_gpu_tuning_file": "/no/such"}})
    machine.env["COLLGPU_TEST_NO_PRELUDE"] = 1
    result = launcher.gtest(machine, CALLS)
    assert outcomes(result, 3) == {"------"}
    assert result.output.count('coll_gpu_tuning_file is "/no/such"') == 1


@pytest.mark.parametrize("failure", ["cuEventRecord:2:4", "cuEventCreate:1:3"])
def test_a_failure_in_a_nonblocking_call_reaches_every_rank(emulated, failure):
    machine = Machine(gpus=4, env={"EMULATED_FAIL": failure})
    result = emulated.gtest(machine, "Alone.ANonblockingCall*")
    assert all(re.fullmatch(r"\++-+", found) for found in outcomes(result, 4)), result.output
    assert f"iallreduce: {failure.split(':')[0]} failed" in result.output


@pytest.mark.parametrize("nodes", ["", "0,0,1", "0,1,0"], ids=["one node", "far", "near"])
@pytest.mark.parametrize("count", [1000, 100_000], ids=["one tile", "several"])
def test_a_block_that_is_too_long_is_not_written(launcher, nodes, count):
    machine = Machine(ranks=3, gpus=3, nodes=nodes, env={"COLLGPU_TEST_COUNT": count})
    result = launcher.gtest(machine, "Alone.ABlock*").succeeded()
    assert f"gatherv: rank 2 sends {4 * count} bytes to rank 0, which expects 40" in result.output
    assert result.outcomes(3) == {"-"} or (nodes and "-" in result.outcomes(3))


def test_ranks_with_different_parameters_are_told_so(launcher):
    result = launcher.gtest(
        Machine(ranks=2, env_of={1: {"OMPI_MCA_coll_gpu_algorithm": "ring"}}), CALLS
    )
    assert outcomes(result, 2) == {"++++++"}
    assert "ranks 0 and 1 differ in coll_gpu_algorithm" in result.output


@pytest.mark.parametrize("limit", ["shmmax=1000000", "shmmni=0"])
def test_without_shared_memory_all_ranks_stage(launcher, limit):
    name, value = limit.split("=")
    around = isolated(f"echo {value} >/proc/sys/kernel/{name}")
    result = launcher.gtest(Machine(), CALLS, around=around)
    assert outcomes(result, 4) == {"++++++"}
    assert result.output.count("shmget of") == 1 and ("staged", "set-up failed") in result.report


def test_the_timeout_ends_a_wait(launcher):
    result = launcher.gtest(
        Machine(ranks=2, mca={"coll_gpu_timeout": 2}), "Alone.AWait*"
    ).succeeded()
    assert "waited more than 2 s (coll_gpu_timeout) for the other ranks" in result.output


def test_a_failed_ucx_call_is_an_mpi_error_on_every_rank(emulated):
    machine = Machine(
        ranks=3, nodes="0,1,2", ucx_with_cuda=True, mca={"coll_gpu_algorithm": "ring"}
    )
    machine.env["EMULATED_FAIL"] = "ucp_tag_send_nbx:1:6"
    result = emulated.gtest(machine, CALLS)
    # The second call fails on rank 1, and a slow rank may hear of that while still in its first.
    assert {"+-----"} <= outcomes(result, 3) <= {"+-----", "------"}
    assert "ucp_tag_send_nbx failed: Input/output error" in result.output
