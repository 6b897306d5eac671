"""Bad parameters and failed calls give their cause, and never a crash, a hang or a wrong sum."""

import re

import pytest
from launcher import Machine

CALLS = "Alone.EachCall*"
MPI_ERR_ARG = 13


def outcomes(result, ranks):
    found = re.findall(r"outcomes ([+-]+)", result.succeeded().output)
    assert len(found) == ranks, result.output
    return set(found)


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
            Machine(gpus=4, env={"EMULATED_FAIL": "cuMemAlloc:1:3"}),
            "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY",
            "through host memory",
        ),
        (
            Machine(gpus=4, env={"EMULATED_FAIL": "cuModuleLoadData:2:1"}),
            "cuModuleLoadData failed",
            "through host memory",
        ),
        (
            Machine(gpus=4, env={"EMULATED_FAIL": "cuIpcGetMemHandle:2:1"}),
            "cuIpcGetMemHandle failed",
            "through host memory",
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
            "through host memory",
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
    assert details <= {detail, "through host memory"} and details


@pytest.mark.parametrize(
    ("machine", "failure"),
    [
        (Machine(gpus=4), "cuLaunchKernel:2:4"),
        (Machine(ucx_with_cuda=True), "cuLaunchKernel:0:4"),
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
    assert outcomes(result, machine.ranks) in ({"++----"}, {"------"})
    assert f"{failure.split(':')[0]} failed with CUDA_ERROR_OUT_OF_MEMORY" in result.output


def test_ranks_that_disagree_get_an_error(launcher):
    result = launcher.gtest(Machine(ranks=3, gpus=3, env={"COLLGPU_TEST_DISAGREE": 1}), CALLS)
    assert outcomes(result, 3) == {"+++---"}
    assert "different counts, datatypes or operators" in result.output


@pytest.mark.parametrize("failure", ["cuEventRecord:2:4", "cuEventCreate:1:3"])
def test_a_failure_in_a_nonblocking_call_reaches_every_rank(emulated, failure):
    machine = Machine(gpus=4, env={"EMULATED_FAIL": failure})
    result = emulated.gtest(machine, "Alone.ANonblockingCall*")
    assert all(re.fullmatch(r"\++-+", found) for found in outcomes(result, 4)), result.output
    assert f"iallreduce: {failure.split(':')[0]} failed" in result.output


def test_a_block_that_is_too_long_is_not_written(launcher):
    result = launcher.gtest(Machine(ranks=3, gpus=3), "Alone.ABlock*").succeeded()
    assert "gatherv: rank 2 sends 4000 bytes to rank 0, which expects 40" in result.output


def test_ranks_with_different_parameters_are_told_so(launcher):
    differ = [
        "sh",
        "-c",
        '[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export OMPI_MCA_coll_gpu_algorithm=ring; exec "$@"',
        "-",
    ]
    result = launcher.gtest(Machine(ranks=2), CALLS, differ)
    assert outcomes(result, 2) == {"++++++"}
    assert "ranks 0 and 1 differ in coll_gpu_algorithm" in result.output


def test_the_timeout_ends_a_wait(launcher):
    result = launcher.gtest(
        Machine(ranks=2, mca={"coll_gpu_timeout": 2}), "Alone.AWait*"
    ).succeeded()
    assert "waited more than 2 s (coll_gpu_timeout) for the other ranks" in result.output


def test_a_failed_ucx_call_is_an_mpi_error_on_every_rank(emulated):
    machine = Machine(
        ranks=3, nodes="0,1,2", ucx_with_cuda=True, mca={"coll_gpu_algorithm": "ring"}
    )
    machine.env["EMULATED_FAIL"] = "ucp_tag_send_nbx:1:5"
    result = emulated.gtest(machine, CALLS)
    # The second call fails on rank 1, and a slow rank may hear of that while still in its first.
    assert {"+-----"} <= outcomes(result, 3) <= {"+-----", "------"}
    assert "ucp_tag_send_nbx failed: Input/output error" in result.output
