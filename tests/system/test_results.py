"""The MPI tests pass on every kind of machine, and by the algorithms that suit it."""

import os
import shutil

import pytest
from launcher import HOST, KERNELS, Machine

QUICK = "Results.AnyCount:Results.*Mix*:Results.Sums*:Results.Messages*:Results.*Fortran"


def forcing(algorithm, **mca):
    return {"coll_gpu_algorithm": algorithm} | mca


@pytest.mark.parametrize(
    ("machine", "by_kernels"),
    [
        pytest.param(Machine(ranks=1), {"one_for_all"}, id="one rank"),
        pytest.param(Machine(gpus=4), {"one_shot", "two_shot"}, id="a GPU each"),
        pytest.param(Machine(ranks=7, gpus=7), {"one_shot", "two_shot"}, id="seven GPUs"),
        pytest.param(Machine(ucx_with_cuda=True), {"one_for_all"}, id="shared GPU"),
        pytest.param(Machine(ranks=3), {"one_for_all"}, id="shared GPU, plain UCX"),
        pytest.param(Machine(mps=True, ucx_with_cuda=True), {"one_for_all"}, id="MPS"),
        pytest.param(Machine(ranks=3, mps=True), {"one_shot", "two_shot"}, id="MPS, plain UCX"),
        pytest.param(
            Machine(ranks=5, gpus=2, ucx_with_cuda=True),
            {"one_shot", "two_shot"},
            id="two shared GPUs",
        ),
    ],
)
def test_one_node(launcher, machine, by_kernels):
    result = launcher.gtest(machine).succeeded_quietly()
    assert by_kernels <= result.paths(KERNELS), result.output


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(Machine(ranks=5, gpus=3, nodes="0,1,0,1,0"), id="uneven, round robin"),
        pytest.param(Machine(nodes="0,0,1,1", ucx_with_cuda=True), id="shared GPUs"),
    ],
)
def test_nodes_over_loopback(launcher, machine):
    result = launcher.gtest(machine).succeeded_quietly()
    assert any("+" in path for path in result.paths(KERNELS)), result.output


def test_nodes_under_mps_see_earlier_work_on_the_default_stream(launcher):
    machine = Machine(nodes="0,0,1,1", mps=True, ucx_with_cuda=True)
    result = launcher.gtest(machine, "DefaultStream.*").succeeded_quietly()
    assert result.paths(KERNELS, "alltoallv"), result.output


@pytest.mark.parametrize("algorithm", ["one_shot", "two_shot", "one_for_all"])
def test_forced_within_a_node(launcher, algorithm):
    machine = Machine(ranks=3, mps=True, mca=forcing(algorithm))
    result = launcher.gtest(machine, QUICK).succeeded_quietly()
    assert result.paths(KERNELS) == result.paths(HOST) == {algorithm}


@pytest.mark.parametrize("algorithm", ["ring", "tree", "recursive_doubling"])
def test_forced_between_nodes(launcher, algorithm):
    machine = Machine(ranks=6, gpus=2, nodes="0,0,1,1,2,2", mca=forcing(f"two_shot,{algorithm}"))
    result = launcher.gtest(machine, QUICK).succeeded_quietly()
    assert result.paths(KERNELS) | result.paths(HOST) == {f"two_shot+{algorithm}"}


@pytest.mark.parametrize("nodes", ["", "0,0,1,1"], ids=["one node", "two nodes"])
def test_buffers_that_are_used_again_are_mapped(launcher, nodes):
    machine = Machine(gpus=4, ucx_with_cuda=True, nodes=nodes)
    result = launcher.gtest(machine, "Results.Messages*:Cuda.*:Mpi.*").succeeded_quietly()
    assert result.paths("kernels, straight between the buffers"), result.output


def test_separate_gpus_under_mps(launcher):
    machine = Machine(mps=True, ucx_with_cuda=True, mca={"coll_gpu_separate_gpus": 1})
    result = launcher.gtest(machine, "Results.AnyCount").succeeded_quietly()
    assert result.paths(KERNELS) == {"one_shot", "two_shot"}


def test_without_a_driver(launcher):
    result = launcher.gtest(
        Machine(ranks=3, gpus=0, mca={"coll_gpu_host_buffers": 1})
    ).succeeded_quietly()
    assert {"one_shot", "two_shot"} <= result.paths(HOST)
    assert not result.paths(KERNELS)


@pytest.mark.parametrize(
    ("machine", "network"),
    [
        (Machine(ranks=6, gpus=3, hosts="n1:3,n2:1,n3:2"), "recursive_doubling"),
        (Machine(ranks=5, hosts="n1,n2,n3,n4,n5", mca=forcing("tree")), "tree"),
        (Machine(gpus=0, hosts="n1:2,n2:2", mca=forcing("ring", coll_gpu_host_buffers=1)), "ring"),
    ],
    ids=["uneven", "five nodes", "no GPU"],
)
def test_namespace_nodes(emulated, cluster, machine, network):
    result = emulated.gtest(machine, f"{QUICK}:Mpi.*:Staging.*", rig=cluster).succeeded_quietly()
    assert f"two_shot+{network}" in result.paths(HOST), result.output


@pytest.mark.parametrize(
    "machine", [Machine(ranks=2), Machine(ranks=2, gpus=2)], ids=["shared", "separate"]
)
def test_above_four_gibibytes(launcher, machine):
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if not launcher.real_gpu and (host_bytes < 16 << 30 or machine.gpus == 1):
        pytest.skip("is emulated only for separate GPUs, and only with 16 GiB of memory")
    machine.mca["coll_gpu_timeout"] = 0  # The one call can take an emulated GPU a minute.
    assert launcher.gtest(machine, "Huge.*", seconds=600).succeeded_quietly().paths(KERNELS)


# initcheck would not see what other processes write, and racecheck is about shared memory only.
@pytest.mark.parametrize("algorithm", ["one_shot", "two_shot"])
@pytest.mark.parametrize("tool", ["memcheck", "synccheck"])
def test_kernels_under_compute_sanitizer(real, tool, algorithm):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    sanitizer = [
        "compute-sanitizer",
        "--tool",
        tool,
        "--error-exitcode",
        "9",
        "--report-api-errors",
        "no",
    ]
    machine = Machine(ranks=2, gpus=2, mca=forcing(algorithm, coll_gpu_timeout=10))
    tests = "Results.AnyCount:Results.Align*:Results.Bytes*:Results.*OfC:Results.Messages*"
    tests += ":Collectives.Each*:Collectives.ReduceLocal:Collectives.A*:Collectives.Buffers*"
    result = real.gtest(machine, tests, sanitizer).succeeded()
    assert result.output.count("ERROR SUMMARY: 0 errors") == 2, result.output
    assert algorithm in result.paths(KERNELS)


def test_short_calls_go_round_a_crowded_gpu_and_long_ones_do_not(launcher):
    machine = Machine(ranks=2, gpus=2, env={"EMULATED_CROWDED_US": 2000})
    busy = ["--busy-gpu", 2000] if launcher.real_gpu else []
    for size, least, most in (("16", 30, 43), ("1M", 0, 0)):
        bench = [launcher.collgpu, "bench", "--sizes", size, "--samples", 40, *busy]
        result = launcher.run(machine, [launcher.collgpu, "exec", *bench]).succeeded_quietly()
        detours = sum(calls for (_, how), (calls, _) in result.report.items() if how == HOST)
        assert least <= detours <= most, result.output


def test_memory_that_cannot_be_mapped_stays_on_a_time_sliced_gpu(launcher):
    bench = [launcher.collgpu, "bench", "--sizes", "16M", "--samples", 1, "--memory", "vmm"]
    result = launcher.run(Machine(ranks=3), [launcher.collgpu, "exec", *bench]).succeeded_quietly()
    assert result.paths(KERNELS) == {"relay"} and not result.paths(HOST), result.output


def test_relay_on_a_time_sliced_gpu(launcher):
    result = launcher.gtest(Machine(ranks=3, mca=forcing("relay")), QUICK).succeeded_quietly()
    assert result.paths(KERNELS) == {"relay"}


@pytest.mark.parametrize("gpus", [1, 3], ids=["shared GPU", "a GPU each"])
def test_long_copies_of_blocks_at_odd_places(launcher, gpus):
    bench = [launcher.collgpu, "bench", "--collective", "alltoall", "--sizes", 18_000_012]
    machine = Machine(ranks=3, gpus=gpus, ucx_with_cuda=True)
    result = launcher.run(machine, [launcher.collgpu, "exec", *bench, "--samples", 1])
    assert result.succeeded_quietly().report_of("alltoall"), result.output


@pytest.mark.parametrize("gpus", [1, 2], ids=["shared GPU", "a GPU each"])
def test_the_longest_copies_with_ends_aligned_alike_and_not(launcher, gpus):
    sizes = f"{64 << 20},{(64 << 20) + 8}"
    bench = [launcher.collgpu, "bench", "--collective", "alltoall", "--sizes", sizes]
    machine = Machine(ranks=2, gpus=gpus, ucx_with_cuda=True)
    result = launcher.run(machine, [launcher.collgpu, "exec", *bench, "--samples", 1])
    detail = KERNELS if gpus == 1 else "kernels, straight to the outputs"
    assert result.succeeded_quietly().paths(detail, "alltoall"), result.output


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(Machine(ranks=9, ucx_with_cuda=True), id="more copies than a launch takes"),
        pytest.param(Machine(ranks=3, gpus=3, ucx_with_cuda=True), id="a GPU each"),
    ],
)
def test_long_copies_of_ragged_blocks(launcher, machine):
    detail = KERNELS if machine.gpus == 1 else "kernels, straight to the outputs"
    result = launcher.gtest(machine, "Alone.LongCopies*").succeeded_quietly()
    assert result.paths(detail, "alltoallv") and result.paths(detail, "ialltoallv"), result.output


def test_short_buffers_are_shared_only_when_they_are_passed_again(emulated, tmp_path):
    cases = tmp_path / "cases"
    cases.write_text("--buffers fresh\n--collective alltoall")
    # The 40 fresh buffers would leave no handle for the alltoall's.
    machine = Machine(
        2, mps=True, ucx_with_cuda=True, env={"EMULATED_FAIL": "cuIpcGetMemHandle:1:12"}
    )
    bench = [emulated.collgpu, "bench", "--sizes", "4K", "--samples", 20, "--cases", cases]
    result = emulated.run(machine, [emulated.collgpu, "exec", *bench]).succeeded_quietly()
    assert "one_for_all" in result.paths(KERNELS, "alltoall"), result.output


def test_a_queue_keeps_its_order_and_heeds_its_gate(launcher):
    result = launcher.gtest(Machine(ranks=1), "Alone.AQueues*").succeeded()
    assert "PASSED  ] 2 tests" in result.output


def test_a_request_between_nodes_waits_for_no_later_work(launcher):
    result = launcher.gtest(Machine(ranks=2, gpus=2, nodes="0,1"), "Alone.ARequestDoesNot*")
    assert "PASSED  ] 1 test" in result.succeeded_quietly().output
