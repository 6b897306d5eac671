"""Described machines on emulated GPUs, GPUDirect, and real verbs."""

import os
import re
import shlex
import subprocess

import pytest
from launcher import KERNELS, RIGS, TOPOLOGIES, Machine, Result

PUBLIC = TOPOLOGIES.parent.parent.parent / "shared/topologies"
SOME = "Results.AnyCount:Results.Sums*:Cuda.Work*"
CUBE_MESH = TOPOLOGIES / "cube-mesh.xml"


def described(launcher, file, **mca):
    """One rank on each of the file's GPUs, in another order than that of their bus ids."""
    listing = launcher.tool("info", "--topology", file).succeeded().output
    bus_ids = re.findall(r"^GPU\d+ (\S+)", listing, re.M)
    env = {"EMULATED_BUS_IDS": ",".join(bus_ids[1::2] + bus_ids[::2]).upper()}
    return Machine(len(bus_ids), len(bus_ids), env=env, mca={"coll_gpu_topology_file": file} | mca)


@pytest.mark.parametrize(
    "file",
    [*sorted(TOPOLOGIES.glob("*.xml")), *(sorted(PUBLIC.glob("*/*.xml")) or [None])],
    ids=lambda file: file.stem if file else "public",
)
def test_every_described_machine(emulated, file):
    if file is None:
        pytest.skip(f"the public topologies are not in {PUBLIC}")
    result = emulated.gtest(described(emulated, file), SOME).succeeded_quietly()
    assert result.paths(KERNELS), result.output


def test_rings_on_a_partial_mesh(emulated):
    machine = described(
        emulated, CUBE_MESH, coll_gpu_p2p_distance="switch", coll_gpu_algorithm="ring"
    )
    result = emulated.gtest(machine, f"{SOME}:Results.Messages*:Results.Align*").succeeded_quietly()
    assert result.paths(KERNELS) == {"gpu_ring"}


def test_islands_meet_in_host_memory(emulated):
    machine = described(
        emulated, CUBE_MESH, coll_gpu_p2p_distance="package", coll_gpu_algorithm="two_shot"
    )
    result = emulated.gtest(machine, f"{SOME}:Results.Messages*").succeeded_quietly()
    assert result.paths("kernels, islands") == {"two_shot"}


def test_peer_access_can_be_switched_off(emulated):
    # A write to any peer would be lost.
    machine = Machine(
        ranks=2, gpus=2, env={"EMULATED_P2P": "1x,x1"}, mca={"coll_gpu_p2p_distance": "none"}
    )
    assert not emulated.gtest(machine, SOME).succeeded_quietly().paths(KERNELS)


def test_a_ring_of_few_blocks(launcher):
    machine = Machine(gpus=4, mca={"coll_gpu_max_blocks": 1, "coll_gpu_algorithm": "gpu_ring"})
    machine.env["EMULATED_MOST_BLOCKS"] = 1
    assert launcher.gtest(machine, SOME).succeeded_quietly().paths(KERNELS) == {"gpu_ring"}


def with_device_messages(ranks, nodes, algorithm, **env):
    mca = {"coll_gpu_gpudirect_distance": "any", "coll_gpu_algorithm": algorithm}
    return Machine(ranks, gpus=2, nodes=nodes, ucx_with_cuda=True, mca=mca, env=env)


@pytest.mark.parametrize(
    ("nodes", "algorithm"),
    [
        ("0,1,2,2,1,0", "two_shot,ring"),
        ("0,0,1,1", "gpu_ring,tree"),
        ("0,1,2", "one_for_all,recursive_doubling"),
    ],
)
def test_gpudirect(launcher, nodes, algorithm):
    machine = with_device_messages(len(nodes.split(",")), nodes, algorithm)
    tests = f"{SOME}:Results.Messages*:Results.*Mix*"
    # UCX's own IPC mappings do not survive a device reset.
    transports = "tcp,cuda_copy,cuda_ipc" if "tree" in algorithm else "tcp,cuda_copy"
    tests += "" if "ipc" in transports else ":Cuda.*Reset*"
    if launcher.real_gpu:
        machine.env["UCX_TLS"] = transports
    result = launcher.gtest(machine, tests).succeeded_quietly()
    assert algorithm.replace(",", "+") in result.paths("kernels, GPUDirect"), result.output


def test_one_end_may_lack_gpudirect(emulated):
    machine = with_device_messages(4, "0,0,1,1", "two_shot,ring", EMULATED_FAIL="ucp_mem_map:3:1")
    machine.mca["coll_gpu_report"] = 2
    output = emulated.gtest(machine, "Results.Messages*").succeeded().output
    assert output.count("ucp_mem_map failed") == 1
    assert set(re.findall(r"^coll-gpu +(\d).*GPUDirect$", output, re.M)) == {"0", "1"}


def test_ranks_that_see_different_tuning_files_are_told_so(launcher, tmp_path):
    for rank in range(2):
        (tmp_path / str(rank)).write_text(f"coll-gpu-tuning 1\nlane-gbs {rank + 1}\nend\n")
    own = {rank: {"OMPI_MCA_coll_gpu_tuning_file": tmp_path / str(rank)} for rank in range(2)}
    result = launcher.gtest(Machine(ranks=2, env_of=own), SOME).succeeded()
    assert result.output.count("ranks 0 and 1 see different contents in coll_gpu_tuning_file") == 1


def test_verbs_over_soft_roce(emulated, pytestconfig, tmp_path):
    """The GPU's nearest NIC is chosen, is found unable to register GPU memory, and is used."""
    root = pytestconfig.rootpath
    kernel = root / ".deps/guest-kernel"
    if not kernel.is_dir() or not emulated.build.is_relative_to(root):
        pytest.skip(
            "needs the guest kernel that scripts/test fetches on Debian, and a build in the tree"
        )
    # The other NICs do not exist, so taking any of them would fail.
    topology = emulated.build / "soft-roce.xml"
    topology.write_text(CUBE_MESH.read_text().replace("mlx5_2", "rxe0"))
    build = shlex.quote(str(emulated.build))
    job = tmp_path / "job"
    job.write_text(f"""
        export UCX_TLS=rc_verbs,ud_verbs UCX_UD_VERBS_ETH_DGID_CHECK=n UCX_LOG_LEVEL=info
        mpirun --allow-run-as-root -np 2 --mca pml ob1 --mca btl self,vader --mca osc ^ucx \\
          --mca mpi_yield_when_idle 1 --mca coll_gpu_report 1 --mca coll_gpu_algorithm ring \\
          --mca coll_gpu_topology_file {build}/soft-roce.xml \\
          env LD_LIBRARY_PATH={build}/tests/emulator EMULATED_GPUS=2 \\
          EMULATED_BUS_IDS=0000:31:00.0,0000:31:01.0 \\
          unshare --uts sh -c 'hostname "node$OMPI_COMM_WORLD_RANK" && exec "$@"' - \\
          {build}/prefix/bin/collgpu exec {build}/tests/mpi_tests --gtest_filter=Results.AnyCount
    """)
    done = subprocess.run(
        [RIGS / "softroce.sh", kernel, job], cwd=root, capture_output=True, text=True
    )
    result = Result(done.returncode, done.stdout + done.stderr).succeeded()
    assert "tag(rc_verbs/rxe0:1)" in result.output
    assert "rxe0 cannot register GPU memory" in result.output
    assert any(path.endswith("+ring") for path, _ in result.report), result.output


def test_exec_binds_a_rank_to_its_gpu_and_the_nearest_cores_and_nics(emulated):
    if not os.sched_getaffinity(0) >= {0, 1}:
        pytest.skip("needs cores 0 and 1, which the described machine has in its two CPUs")
    node = CUBE_MESH
    listing = emulated.tool("info", "--topology", node).succeeded().output
    env = os.environ | {
        "LD_LIBRARY_PATH": str(emulated.build / "tests/emulator"),
        "EMULATED_GPUS": "8",
        "EMULATED_BUS_IDS": ",".join(re.findall(r"^GPU\d+ (\S+)", listing, re.M)),
        "CUDA_VISIBLE_DEVICES": "0,2,7",
        "HWLOC_XMLFILE": str(node),
        "HWLOC_THISSYSTEM": "1",
    }
    show = [
        "sh",
        "-c",
        "echo $CUDA_VISIBLE_DEVICES $UCX_NET_DEVICES $(taskset -cp $$ | cut -d: -f2)",
    ]

    def bound(rank, what):
        result = emulated.tool(
            "exec", "--bind", what, *show, env=env | {"SLURM_LOCALID": str(rank)}
        )
        return result.output.strip()

    assert bound(0, "gpu,cores,nics") == "0,2,7 mlx5_0:1 0"
    assert bound(5, "GPU,cores,nics") == "7,0,2 mlx5_3:1 1"
    assert bound(2, "cores") == "0,2,7 1"
    assert bound(2, "gpus") == "collgpu: expected one of gpu, cores, nics"
