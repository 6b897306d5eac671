"""A lost rank or link ends in an error or an abort. A late rank does not."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launcher import RIGS, Machine, comes_true, isolated

UNTIL_FAILURE = "Alone.CallsGoOnUntil*"
LIST_SEGMENTS = "sleep .2; echo segments left: $(tail -n +2 /proc/sysvipc/shm | wc -l)"
# As under srun, which by default lets a job go on without a rank.
NO_ABORT = {"orte_enable_recovery": 1, "coll_gpu_timeout": 0}
# UCX's defaults take about a minute to find a link dead.
IMPATIENT_UCX = {
    "UCX_KEEPALIVE_INTERVAL": "200ms",
    "UCX_TCP_KEEPIDLE": "1s",
    "UCX_TCP_KEEPINTVL": "1s",
    "UCX_TCP_KEEPCNT": 1,
}


@pytest.mark.parametrize(
    ("machine", "form", "cause"),
    [
        pytest.param(Machine(3, gpus=3), 0, "rank 1 has died", id="kernels that wait"),
        pytest.param(Machine(3, ucx_with_cuda=True), 1, "rank 1 has died", id="nonblocking"),
        pytest.param(
            Machine(3, nodes="0,1,0"), 0, "(ucp_\\w+ failed|to rank 1 is lost)", id="a node"
        ),
    ],
)
def test_the_peers_of_a_killed_rank_get_an_error(emulated, machine, form, cause):
    machine.mca |= NO_ABORT
    machine.env |= {"COLLGPU_TEST_VICTIM": 1, "COLLGPU_TEST_FORM": form}
    options = ["--runtime-options", "continuous"] if emulated.is_open_mpi_5 else []
    result = emulated.gtest(
        machine, UNTIL_FAILURE, mpirun=options, around=isolated(after=LIST_SEGMENTS), seconds=40
    )
    assert result.outcomes(2) == {"-"}
    assert re.search(cause, result.output) and "segments left: 0" in result.output, result.output


def test_a_job_that_mpirun_ends_leaves_no_shared_memory(emulated):
    machine = Machine(3, gpus=3, env={"COLLGPU_TEST_VICTIM": 1})
    result = emulated.gtest(
        machine, UNTIL_FAILURE, around=isolated(after=LIST_SEGMENTS), seconds=40
    )
    assert "signal 9" in result.output and "segments left: 0" in result.output, result.output


def test_a_cut_link_ends_the_calls_on_both_sides(emulated, cluster, tmp_path):
    def on(node, script):
        command = [RIGS / "cluster.sh", "on", node, "sh", "-c", script]
        subprocess.run(command, env=os.environ | {"RIG": str(cluster)}, check=True)

    # mpirun's own traffic is cut too, so the ranks write to a file.
    log = tmp_path / "log"
    log.touch()
    to_log = ["sh", "-c", 'exec >>"$0" 2>&1; echo process $$; exec "$@"', log]

    def all_have_ended():
        processes = re.findall(r"process (\d+)", log.read_text())
        return not any(Path(f"/proc/{process}/exe").exists() for process in processes)

    for node in ("n1", "n2"):  # Otherwise TCP goes on sending for a quarter of an hour.
        on(node, "echo 3 >/proc/sys/net/ipv4/tcp_retries2")
    machine = Machine(3, hosts="n1:2,n2:1", mca=NO_ABORT, env=IMPATIENT_UCX)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(emulated.gtest, machine, UNTIL_FAILURE, to_log, rig=cluster, seconds=90)
        assert comes_true(lambda: log.read_text().count("running") == 3), log.read_text()
        on("n2", "tc qdisc add dev eth0 root pfifo limit 0")
        try:
            assert comes_true(all_have_ended), log.read_text()
        finally:
            on("n2", "tc qdisc del dev eth0 root")
    # Open MPI may end the job before every rank has had its error.
    assert re.search(r"ucp_\w+ failed|to rank \d is lost", log.read_text()), log.read_text()
    assert "Failure" not in log.read_text()


def test_late_ranks_are_no_error_and_the_watchdog_names_them(launcher):
    mca = {"coll_gpu_watchdog": 1, "coll_gpu_timeout": 0}
    machine = Machine(4, gpus=2, nodes="0,1,1,0", mca=mca, env=IMPATIENT_UCX)
    machine.env |= {"COLLGPU_TEST_SECONDS": 4}
    result = launcher.gtest(machine, "Alone.LateRanks*").succeeded_quietly()
    told = re.findall(
        r"(\w+) on rank 0 of 4 .* has waited 1 s.\n"
        r" *Not arrived, and in another MPI call: 2\n *Outside MPI, or lost: 1\n",
        result.output,
    )
    assert told == ["iallreduce", "allreduce", "allreduce"], result.output
    assert result.output.count("watchdog") == 3
