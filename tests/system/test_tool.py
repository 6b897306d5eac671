"""The collgpu program."""

import csv
import subprocess

import pytest
from launcher import Machine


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


def test_bench_notices_wrong_results(launcher):
    # The ranks disagree on the operator, which Open MPI does not detect.
    script = 'op=sum; [ "$OMPI_COMM_WORLD_RANK" = 1 ] && op=max; exec "$0" bench --memory host --sizes 4K --op $op'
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
        (["bench", "--fast"], 2, "--fast is not an option"),
    ],
)
def test_command_line(launcher, arguments, status, message):
    done = subprocess.run([launcher.collgpu, *arguments], capture_output=True, text=True)
    assert done.returncode == status
    assert message in done.stdout + done.stderr
