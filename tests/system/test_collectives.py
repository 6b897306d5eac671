"""Every collective takes the path that suits it, in every form."""

import os
import shutil
import subprocess

import pytest
from launcher import COLLECTIVES, HOST, KERNELS, Machine

EACH = "Collectives.EachInEveryForm"
GPUDIRECT = {"coll_gpu_gpudirect_distance": "any"}


def forms_of(collective):
    return [collective, f"i{collective}", f"{collective}_init"]


@pytest.mark.parametrize(
    ("machine", "algorithms"),
    [
        pytest.param(Machine(gpus=4), {"one_shot", "two_shot"}, id="a GPU each"),
        pytest.param(
            Machine(ucx_with_cuda=True, mca={"coll_gpu_algorithm": "one_for_all"}),
            {"one_for_all"},
            id="shared GPU",
        ),
    ],
)
def test_kernels_serve_each_from_its_first_call(launcher, machine, algorithms):
    result = launcher.gtest(machine, EACH).succeeded_quietly()
    assert "staged" not in result.output
    for collective in COLLECTIVES:
        # Allreduce has a one_for_all without mappings, which suits short buffers that are new.
        detail = HOST if collective == "allreduce" and machine.ucx_with_cuda else KERNELS
        for name in forms_of(collective):
            assert result.paths(detail, name) & algorithms, f"{name}\n{result.output}"


@pytest.mark.parametrize(
    ("route", "collectives"),
    [
        ("tree", ["bcast", "reduce"]),
        ("ring", ["bcast", "reduce", "allgatherv", "reduce_scatter", "scan", "exscan"]),
        ("recursive_doubling", ["allgatherv", "reduce_scatter", "scan", "exscan"]),
        ("pairwise", ["gather", "scatterv", "alltoall", "alltoallw"]),
        ("by_node", ["gather", "scatter", "alltoall"]),
    ],
)
@pytest.mark.parametrize("mca", [{}, GPUDIRECT], ids=["host lanes", "device lanes"])
def test_forced_routes(launcher, route, collectives, mca):
    mca = mca | {"coll_gpu_algorithm": route}
    machine = Machine(ranks=6, gpus=2, nodes="0,0,1,1,2,2", ucx_with_cuda=True, mca=mca)
    if launcher.real_gpu:
        machine.env["UCX_TLS"] = "tcp,cuda_copy"
    result = launcher.gtest(machine, f"{EACH}:Property.AnyCallOn*").succeeded_quietly()
    for name in collectives:
        taken = {path.split("+")[1] for path, _ in result.report_of(name) if "+" in path}
        assert taken == {route}, f"{name}\n{result.output}"


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(Machine(ranks=3, gpus=3), id="a GPU each"),
        pytest.param(Machine(gpus=2, nodes="0,0,1,1"), id="two nodes"),
    ],
)
def test_long_messages(launcher, machine):
    launcher.gtest(machine, "Long.*").succeeded_quietly()


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(Machine(gpus=4, ucx_with_cuda=True), id="a GPU each"),
        pytest.param(Machine(ucx_with_cuda=True), id="time-sliced"),
        pytest.param(Machine(mps=True, ucx_with_cuda=True), id="MPS"),
        pytest.param(Machine(gpus=2, nodes="0,1,0,1"), id="two nodes"),
    ],
)
def test_many_random_calls(real, machine):
    machine.env |= {"COLLGPU_TEST_SEED": 2, "COLLGPU_TEST_TRIALS": 3000}
    real.gtest(machine, "Property.*").succeeded_quietly()


def test_reused_buffers_need_no_scratch(launcher):
    machine = Machine(gpus=4, ucx_with_cuda=True, env={"COLLGPU_TEST_COUNT": 300_001})
    result = launcher.gtest(machine, "Collectives.BuffersThat*").succeeded_quietly()
    for name in ("ibcast", "allgather", "gatherv", "alltoall", "alltoallw", "ialltoall"):
        assert result.paths("kernels, straight to the outputs", name), result.output
    for name in ("bcast", "ireduce_scatter", "iallreduce", "allreduce_init", "ireduce", "iscan"):
        assert result.paths("kernels, straight between the buffers", name), result.output


def test_subarrays_are_packed_by_a_kernel(emulated):
    # They have 9,600 rows on a rank, which may make 20 copies.
    machine = Machine(gpus=4, env={"EMULATED_FAIL": "cuMemcpyAsync:1:20"})
    result = emulated.gtest(machine, "Collectives.ATranspose*").succeeded_quietly()
    assert result.paths(KERNELS, "alltoallw") == {"one_shot"}


@pytest.mark.parametrize("gpus", [1, 4], ids=["shared GPU", "a GPU each"])
def test_subarrays_are_copied_straight_to_their_places(launcher, gpus):
    result = launcher.gtest(Machine(gpus=gpus, ucx_with_cuda=True), "Collectives.ATranspose*")
    path = (
        ("one_for_all", KERNELS) if gpus == 1 else ("one_shot", "kernels, straight to the outputs")
    )
    assert path in result.succeeded_quietly().report_of("alltoallw"), result.output


def test_subarrays_are_right_where_no_kernel_can_be_loaded(emulated):
    machine = Machine(ranks=2, gpus=2, env={"EMULATED_FAIL": "cuModuleLoadData:1:1"})
    result = emulated.gtest(machine, "Collectives.ATranspose*").succeeded()
    assert result.paths(HOST, "alltoallw")


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(Machine(ranks=5, gpus=5), id="a GPU each"),
        pytest.param(Machine(ranks=5, gpus=2, ucx_with_cuda=True), id="shared GPUs"),
        pytest.param(Machine(ranks=5, gpus=0), id="no GPU"),
        pytest.param(Machine(ranks=5, gpus=3, nodes="0,0,1,1,1"), id="two nodes"),
        pytest.param(Machine(ranks=5, gpus=3, nodes="0,1,2,0,0"), id="interleaved nodes"),
    ],
)
def test_reproducible_sums(launcher, machine):
    machine.mca["coll_gpu_reproducible"] = 1
    launcher.gtest(machine, "Alone.SumsHave*").succeeded_quietly()


def test_the_default_sums_across_nodes_would_fail_that_test(launcher):
    result = launcher.gtest(Machine(gpus=2, nodes="0,1,0,1"), "Alone.SumsHave*")
    assert "FAILED" in result.output


def test_fortran_takes_the_fast_path(launcher, pytestconfig, tmp_path):
    if not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    source = pytestconfig.rootpath / "tests/mpi/in_place.f90"
    driver = launcher.build / "tests/emulator/libcuda.so.1"  # At run time, whichever is found.
    command = ["mpif90", "-Wall", "-Werror", source, driver, "-o", tmp_path / "app"]
    subprocess.run(command, check=True, env=os.environ | {"OMPI_FC": "gfortran"})
    result = launcher.run(Machine(ranks=3, gpus=3), [launcher.collgpu, "exec", tmp_path / "app"])
    for name in ("allreduce", "iscan", "ialltoallw"):
        assert [detail for _, detail in result.succeeded_quietly().report_of(name)] == [KERNELS]


@pytest.mark.parametrize("gpus", [1, 4], ids=["plain UCX", "separate GPUs"])
def test_kernels_of_every_rank_fit_on_a_gpu_under_mps(real, gpus):
    # At these sizes the kernels fill the GPU, and a root's has other work than the rest.
    bench = [
        real.collgpu,
        "bench",
        "--collective",
        "all",
        "--sizes",
        "3M,16M,40M",
        "--samples",
        "9",
    ]
    machine = Machine(gpus=gpus, mps=True, ucx_with_cuda=gpus > 1, mca={"coll_gpu_timeout": 10})
    real.run(machine, [real.collgpu, "exec", *bench]).succeeded_quietly()


@pytest.mark.parametrize("nodes", ["0,1", "0,0,1,2"])
def test_no_send_has_to_end_before_its_receive_begins(launcher, nodes):
    machine = Machine(ranks=nodes.count(",") + 1, gpus=2, nodes=nodes, env={"UCX_RNDV_THRESH": 0})
    machine.mca["coll_gpu_timeout"] = 10
    bench = [launcher.collgpu, "bench", "--collective", "all", "--sizes", "64,1M", "--samples", 1]
    result = launcher.run(machine, [launcher.collgpu, "exec", *bench]).succeeded_quietly()
    assert all(result.report_of(name) for name in COLLECTIVES), result.output


def test_a_long_series_of_long_alltoallvs_between_nodes(launcher):
    # Every 128th message waits for its receive. With three in a call, each of them has its turn.
    machine = Machine(ranks=2, gpus=2, nodes="0,1", mca={"coll_gpu_timeout": 10})
    bench = [launcher.collgpu, "bench", "--collective", "alltoallv", "--sizes", 200_000]
    result = launcher.run(machine, [launcher.collgpu, "exec", *bench, "--samples", 300])
    assert result.succeeded_quietly().report_of("alltoallv"), result.output
