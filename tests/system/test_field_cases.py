"""Kinds of fault that users of GPU-aware MPI libraries have reported, by number.

The others are test_above_four_gibibytes (17), test_a_thousand_communicators (18),
test_a_job_that_mpirun_ends_leaves_no_shared_memory (19), test_verbs_over_soft_roce (21) and
test_fortran_takes_the_fast_path (23).
"""

import pytest
from launcher import HOST, KERNELS, TOPOLOGIES, Machine, isolated

TIMED_OUT = 124
SOME = "Results.AnyCount:Collectives.EachInEveryForm"

# The test, and a collective of it that kernels must serve.
CASES = {
    "1 several in flight": ("Requests.ManyAreInFlight*", "iallreduce"),
    "2 reduce_scatter in place": ("Collectives.ReduceScatterInPlace*", "reduce_scatter"),
    "3 an operator of one's own": ("Staging.AUserOperator*", None),
    "4, 5 allocate and free": ("Cuda.FreedMemory*", "allreduce"),
    "6 pool, VMM, managed": ("Results.PoolVmm*", "allreduce"),
    "7 host and device": ("Results.AnyMix*", None),
    "8 interior pointers": ("Cuda.ABufferMayBeReduced*", "allreduce"),
    "9 no context": ("Cuda.AThreadWithout*", "allreduce"),
    "10 device reset": ("Cuda.CallsGoOnAfter*", "allreduce"),
    "13 default stream": ("Cuda.WorkOnTheDefault*", "allreduce"),
    "14 free after Iallreduce": ("Cuda.AFreeOr*", "iallreduce"),
    "15 pending send": ("Mpi.APendingSend*", "allreduce"),
    "16 the same bits": ("Results.SumsThatRound*", "allreduce"),
    "22 subarrays": ("Collectives.ATranspose*", "alltoallw"),
    "24 two threads": ("Mpi.TwoThreads*:Requests.TwoThreads*", None),
}


@pytest.mark.parametrize("case", CASES)
def test_case(launcher, case):
    tests, collective = CASES[case]
    result = launcher.gtest(Machine(3, gpus=3, ucx_with_cuda=True), tests).succeeded_quietly()
    assert "[       OK ]" in result.output
    if collective:
        details = {detail for _, detail in result.report_of(collective)}
        assert any(detail.startswith(KERNELS) for detail in details), result.output


def test_11_every_rank_sees_only_its_own_gpu(emulated):
    own = {rank: {"CUDA_VISIBLE_DEVICES": rank % 2} for rank in range(4)}
    result = emulated.gtest(Machine(gpus=2, nodes="0,0,1,1", env_of=own), SOME).succeeded()
    assert result.output.count("--gpus-per-node in place of --gpus-per-task") == 1, result.output
    assert not any("one_for_all" in path for path in result.paths(KERNELS)), result.output


def test_12_peer_writes_are_lost(emulated):
    result = emulated.gtest(Machine(2, gpus=2, env={"EMULATED_P2P": "1x,x1"}), SOME).succeeded()
    assert result.output.count("was lost") == 1 and not result.paths(KERNELS)


def test_14_launches_block(launcher):
    machine = Machine(3, gpus=3, env={"CUDA_LAUNCH_BLOCKING": 1})
    tests = "Cuda.AFreeOr*:Requests.NoCallWaits*:Mpi.APendingSend*:Results.AnyCount"
    assert launcher.gtest(machine, tests).succeeded_quietly().paths(KERNELS)


def test_18_a_full_gpu(launcher):
    machine = Machine(2, gpus=2, env={"EMULATED_MEMORY": 100 << 20})
    result = launcher.gtest(machine, "Alone.TheFirstCallMay*").succeeded()
    assert result.output.count("Leave more of the GPU's") == 1 and result.paths(HOST)


def test_19_a_container_with_little_shared_memory(launcher):
    around = isolated(
        "mount -t tmpfs -o size=64m tmpfs /dev/shm", "echo files left: $(ls /dev/shm | wc -l)"
    )
    result = launcher.gtest(Machine(), "Results.Messages*:Results.AnyMix*", around=around)
    assert result.succeeded_quietly().paths(HOST) and "files left: 0" in result.output


def test_20_a_node_without_a_driver_beside_one_with_gpus(emulated):
    bare = {"LD_LIBRARY_PATH": "", "COLLGPU_TEST_MEMORY": "host"}
    machine = Machine(gpus=2, nodes="0,0,1,1", env_of={2: bare, 3: bare})
    assert emulated.gtest(machine, SOME).succeeded_quietly().paths(KERNELS)


def test_a_program_that_traps_floating_point_exceptions_from_its_first_call(launcher):
    machine = Machine(3, gpus=2, nodes="0,1,0", ucx_with_cuda=True)
    machine.mca["coll_gpu_topology_file"] = TOPOLOGIES / "cube-mesh.xml"
    machine.env["COLLGPU_TEST_NO_PRELUDE"] = 1
    result = launcher.gtest(machine, "FloatModes.*").succeeded_quietly()
    assert "PASSED  ] 2 tests" in result.output and result.paths(HOST), result.output


def test_spawned_processes(launcher):
    # They inherit the environment of mpirun, not that of their parents.
    environment = launcher.environment_of(Machine())
    around = ["env", *(f"{name}={value}" for name, value in environment.items())]
    mca = {"btl": "self,tcp", "btl_tcp_if_include": "lo"}
    around += [launcher.collgpu, "exec"]
    for _ in range(3):  # Now and then a child hangs in PMIx_Init, with or without the component.
        result = launcher.gtest(Machine(2, mca=mca), "Alone.Spawned*", around=around, seconds=20)
        if result.status != TIMED_OUT:
            break
    assert result.succeeded_quietly().output.count("[       OK ]") == 2
    assert result.paths(KERNELS) | result.paths(HOST)
