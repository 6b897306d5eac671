"""The scripts in contrib/slurm, submitted to a real Slurm on two namespace nodes."""

import os
import re
import shutil
import subprocess

import pytest
from launcher import KERNELS, RIGS, Result, comes_true

BENCH = ["collgpu", "bench", "--sizes", "1M", "--samples", "2"]


@pytest.fixture(scope="module")
def slurm(cluster):
    if not shutil.which("slurmctld"):
        pytest.skip("needs Slurm")
    environment = os.environ | {"RIG": str(cluster)}
    try:
        subprocess.run([RIGS / "slurm.sh", "up"], env=environment, check=True)
        yield environment | {"SLURM_CONF": str(cluster / "slurm/slurm.conf")}
    finally:
        subprocess.run([RIGS / "slurm.sh", "down"], env=environment, check=True)


@pytest.fixture
def submit(emulated, slurm, tmp_path):
    def submit(script, *arguments, options=(), **more):
        environment = slurm | {
            "PATH": f"{emulated.collgpu.parent}:{RIGS / 'mps'}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": str(emulated.build / "tests/emulator"),
            "TMPDIR": str(tmp_path),
            "EMULATED_GPUS": "4",
            "UCX_TLS": "tcp",
            "UCX_NET_DEVICES": "eth0",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_mpi_yield_when_idle": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_coll_gpu_report": "1",
            "OMPI_MCA_coll_gpu_verbose": "1",
        }
        installed = emulated.build / "prefix/share/coll-gpu/slurm" / script

        def on_node(*command):
            command = [RIGS / "cluster.sh", "on", "n1", *command]
            return subprocess.check_output(command, env=environment | more, text=True).strip()

        options = ["--parsable", "--time=4", f"--output={tmp_path}/out", *options]
        job = on_node("sbatch", *options, installed, *arguments)
        # sbatch --wait looks too seldom.
        assert comes_true(lambda: not on_node("squeue", "--noheader", "--jobs", job), seconds=300)
        completed = "JobState=COMPLETED" in on_node("scontrol", "show", "job", job)
        return Result(0 if completed else 1, (tmp_path / "out").read_text())

    return submit


@pytest.mark.parametrize("script", ["srun.sbatch", "mpirun.sbatch"])
def test_a_rank_for_each_gpu(submit, script):
    result = submit(script, *BENCH, "--device", "0").succeeded_quietly()
    assert len(re.findall("GPUs: 4; P2P: NVSwitch; islands: 1", result.output)) == 2, result.output
    assert any("+" in path for path in result.paths(KERNELS))


def test_ranks_that_share_gpus_under_mps(submit):
    result = submit("mps.sbatch", *BENCH, "--device", "0", EMULATED_MPS="1").succeeded_quietly()
    assert len(re.findall("GPUs: 2; P2P: NVSwitch", result.output)) == 2, result.output
    assert re.findall(r"MPS (\w+)", result.output) == ["started"] * 2 + ["stopped"] * 2


def test_the_check_out_job(emulated, submit, tmp_path):
    options = ["--ntasks-per-node=2", "--gpus-per-node=2"]
    suite = emulated.build / "tests/mpi_tests"
    result = submit("check-out.sbatch", tmp_path, suite, options=options, LARGEST="1M")
    report = (tmp_path / "report.txt").read_text()
    assert result.status == 0 and report.count(": passed") == 7, report
    assert "P2P was used on 2 of 2 nodes.\nGPUDirect RDMA was used by 0 of 4 ranks." in report
    assert "coll-gpu-tuning 1" in report and "65536,16384,float" in report
