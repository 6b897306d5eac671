"""The collgpu program."""

import csv
import os
import re

import pytest
from launcher import COLLECTIVES, KERNELS, TOPOLOGIES, Machine


def bench(launcher, machine, *options):
    program = [launcher.collgpu, "exec", launcher.collgpu, "bench", "--samples", "3", *options]
    return launcher.run(machine, program)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--kernel", "--in-place"],
        ["--type", "Double", "--op", "max", "--memory", "pool", "--offset", "8"],
    ],
    ids=["plain", "steps", "other data"],
)
def test_bench_prints_checked_csv(launcher, options):
    machine = Machine(gpus=4, mca={"coll_gpu_report": 0})
    result = bench(launcher, machine, "--max", "1MiB", "--csv", *options).succeeded()
    rows = list(csv.DictReader(result.output.splitlines()))
    assert [int(row["bytes"]) for row in rows] == [16, 256, 4096, 65536, 1048576]
    for row in rows:
        rate = int(row["bytes"]) / float(row["time_us"]) / 1e3
        assert row["wrong"] == "0"
        assert float(row["algbw_gbs"]) == pytest.approx(rate, rel=0.01)
        assert float(row["busbw_gbs"]) == pytest.approx(1.5 * rate, rel=0.01)


@pytest.mark.parametrize("form", ["blocking", "Nonblocking", "persistent"])
def test_bench_covers_every_collective(launcher, form):
    options = ["--collective", "all", "--form", form, "--sizes", "4,1200K", "--csv"]
    machine = Machine(ranks=3, gpus=3, mca={"coll_gpu_report": 0})
    rows = list(csv.DictReader(bench(launcher, machine, *options).succeeded().output.splitlines()))
    assert [row["collective"] for row in rows[::2]] == COLLECTIVES
    assert {(row["bytes"], row["wrong"]) for row in rows[1::2]} == {("1228800", "0")}


def test_bench_transposes_subarrays(launcher):
    options = ["--collective", "alltoallw", "--subarrays", "--sizes", "5M"]
    result = bench(launcher, Machine(gpus=4), *options).succeeded()
    assert result.report_of("alltoallw") == {("one_shot", KERNELS): (7, 7 * 5 << 20)}


def test_bench_notices_wrong_results(launcher):
    # The ranks disagree on the operator, which Open MPI does not detect.
    script = 'op=sum; [ "$OMPI_COMM_WORLD_RANK" = 1 ] && op=max; '
    script += 'exec "$0" bench --memory host --sizes 4K --op $op'
    result = launcher.run(Machine(ranks=2, gpus=0), ["sh", "-c", script, launcher.collgpu])
    assert result.status != 0
    assert "some results were wrong" in result.output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--version"], 0, "coll-gpu 0."),
        (["--help"], 0, "bench"),
        (["bench", "--help"], 0, "--nccl"),
        ([], 2, "no command given"),
        (["benchmark"], 2, "no such command: benchmark"),
        (["exec"], 2, "exec needs a program"),
        (["exec", "./no such program"], 127, "cannot run ./no such program"),
        (["exec", "--", "printf", "%s|", "a b", "$HOME"], 0, "a b|$HOME|"),
        (["bench", "--max", "lots"], 2, '--max is "lots": expected a whole number'),
        (["bench", "--min", "1M", "--max", "1K"], 2, "--min is above --max"),
        (["bench", "--sizes", "16G"], 2, "more elements than an MPI count"),
        (["bench", "--type", "half"], 2, "expected one of float, double"),
        (["bench", "--type"], 2, "--type needs a value"),
        (["bench", "--collective", "sum"], 2, "expected one of allreduce, reduce,"),
        (["bench", "--collective", "gather", "--in-place"], 2, "which gather does not have"),
        (["bench", "--subarrays"], 2, "--subarrays needs --collective alltoallw"),
        (["bench", "--nccl", "--form", "persistent"], 2, "only the blocking allreduce"),
        (["plan"], 2, "plan needs --topology"),
        (["plan", "--topology", "/no/such"], 1, "cannot read /no/such"),
        (["plan", "--nodes", "0"], 2, '--nodes is "0"'),
        (["info", "--dump", "/no/such/file"], 1, "cannot write /no/such/file"),
        (["tune", "--help"], 0, "--output"),
        (["bench", "--fast"], 2, "--fast is not an option"),
    ],
)
def test_command_line(launcher, arguments, status, message):
    result = launcher.tool(*arguments)
    assert result.status == status
    assert message in result.output


def test_plan_prints_a_ladder_or_one_size(launcher):
    plan = ["plan", "--topology", TOPOLOGIES / "cube-mesh.xml", "--nodes", 64]
    ladder = re.findall(
        r"^ +(\d+) +\S+\+(\S+) +\d+ +([\d.]+)", launcher.tool(*plan).succeeded().output, re.M
    )
    assert [int(size) for size, _, _ in ladder] == [16 << 2 * step for step in range(14)]
    assert (ladder[0][1], ladder[-1][1]) == ("recursive_doubling", "ring")
    assert float(ladder[0][2]) < float(ladder[8][2]) < float(ladder[-1][2])
    assert re.findall(r"^ +(\d+) ", launcher.tool(*plan, "--bytes", "3M").output, re.M) == [
        "3145728"
    ]


@pytest.mark.parametrize(("algorithm", "edges"), [("ring", 7), ("tree", 2 * 2 * 6)])
def test_plan_draws_rings_and_trees(launcher, algorithm, edges):
    plan = ["plan", "--topology", TOPOLOGIES / "h100-nvswitch.xml", "--nodes", 7, "--bytes", "1G"]
    graph = (
        launcher.tool(*plan, "--graphviz", "--algorithm", f"two_shot,{algorithm}")
        .succeeded()
        .output
    )
    assert graph.startswith("digraph {")
    assert len(re.findall(r"node\d -> node\d", graph)) == edges
    assert len(re.findall(r"gpu\d -> gpu\d", graph)) == 8 * 7


def test_info_describes_a_file(launcher):
    output = launcher.tool("info", "--topology", TOPOLOGIES / "cube-mesh.xml").succeeded().output
    assert re.search(
        r"^GPU0 0000:11:00.0 +- +NVLink 25 +NVLink 25 +NVLink 50 +NVLink 50 +system", output, re.M
    )
    assert re.search(r"^mlx5_1 +package +package +switch \* +switch \* +system", output, re.M)
    assert output.count("Ring:") == 6


def test_info_describes_this_node_and_dumps_it(launcher, tmp_path):
    output = launcher.tool("info", "--dump", tmp_path / "node.xml").succeeded().output
    assert "Open MPI loads the component: yes" in output
    assert "P2P: " in output and "GPUDirect RDMA" in output
    assert output.startswith(
        launcher.tool("info", "--topology", tmp_path / "node.xml").succeeded().output
    )


@pytest.mark.parametrize("obstacle", ["excluded", "another Open MPI"])
def test_info_says_when_the_component_is_not_loaded(launcher, obstacle):
    preload = {"LD_PRELOAD": str(launcher.build / "tests/rigs/other_abi.so")}
    result = launcher.tool(
        "info", env=os.environ | ({"OMPI_MCA_coll": "^gpu"} if obstacle == "excluded" else preload)
    )
    assert result.status == 1
    assert "Open MPI loads the component: no" in result.output


def test_info_names_gpus_without_peer_access(emulated):
    gpus = {
        "EMULATED_GPUS": "3",
        "EMULATED_P2P": "110,111,011",
        "LD_LIBRARY_PATH": str(emulated.build / "tests/emulator"),
    }
    output = emulated.tool("info", env=os.environ | gpus).succeeded().output
    assert "between\n  ffff:ff:00.0 and ffff:ff:00.2\nGPUDirect" in output


@pytest.mark.parametrize("nodes", ["", "0,0,1,1"], ids=["one node", "two nodes"])
def test_tune_writes_a_file_that_is_followed(launcher, tmp_path, nodes):
    file = tmp_path / "my cluster.tuning"
    machine = Machine(gpus=4, nodes=nodes)
    launcher.run(machine, [launcher.collgpu, "tune", "--max", "1K", "--output", file]).succeeded()
    text = file.read_text()
    assert text.startswith("coll-gpu-tuning 1\n") and text.endswith("end\n")
    assert ("lane-gbs" in text) == bool(nodes)

    algorithm = "tree" if nodes else "gpu_ring"
    file.write_text(re.sub(r"(from-bytes \d+) .*", rf"\1 {algorithm}", text))
    machine.mca["coll_gpu_tuning_file"] = file
    result = bench(launcher, machine, "--sizes", "16").succeeded()
    assert any(path.endswith(algorithm) for path, _ in result.report), result.output


def test_bench_times_first_calls(launcher):
    bench = [launcher.collgpu, "exec", launcher.collgpu, "bench", "--first-call", "--sizes", "4K"]
    result = launcher.run(Machine(2, gpus=2), [*bench, "--csv"]).succeeded_quietly()
    assert "wrong,collective,later_us" in result.output
    # One on MPI_COMM_WORLD, one on each of 21 copies, and one that is checked.
    assert sum(calls for (_, how), (calls, _) in result.report.items() if how == KERNELS) == 23


def test_bench_runs_the_cases_of_a_file(launcher, tmp_path):
    cases = [
        "--type complex --buffers rotating",
        "--type double-int --op MAXLOC --buffers fresh  # a remark",
        "--collective gather --receive-memory host",
        "--type double-int --op maxloc --by-hand --offset 8",
        "--busy-gpu 1000",
    ]
    file = tmp_path / "cases"
    file.write_text("\ufeff" + "\r\n\r\n".join(cases))
    machine = Machine(2, gpus=2, mca={"coll_gpu_report": 0})
    result = bench(launcher, machine, "--sizes", "4K", "--csv", "--cases", file).succeeded()
    rows = list(csv.DictReader(result.output.splitlines()))
    assert [(row["type"], row["collective"], row["wrong"]) for row in rows] == [
        *((name, "allreduce", "0") for name in ("complex", "double-int")),
        ("float", "gather", "0"),
        *((name, "allreduce", "0") for name in ("double-int", "float")),
    ]

    file.write_text("--type double\n\n--type complex --op max\n")
    result = launcher.tool("bench", "--cases", file)
    assert result.status == 2 and "line 3: --type complex needs --op sum" in result.output


def test_bench_times_overlap(launcher):
    options = ["--sizes", "4K", "--csv", "--form", "nonblocking", "--overlap"]
    result = bench(launcher, Machine(2, gpus=2, mca={"coll_gpu_report": 0}), *options).succeeded()
    (row,) = csv.DictReader(result.output.splitlines())
    assert row["wrong"] == "0" and float(row["overlapped_us"]) > 0 and float(row["kernel_us"]) > 0
