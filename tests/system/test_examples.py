"""The examples build, and on a real GPU they check their own results."""

import os
import shutil
import subprocess
import sys

import pytest
from launcher import EXAMPLES, KERNELS, Machine


@pytest.fixture(scope="module")
def programs(launcher):
    if not shutil.which("gfortran") or not shutil.which("nvcc"):
        pytest.skip("needs gfortran and nvcc")
    folder = launcher.build / "examples"
    folder.mkdir(exist_ok=True)
    strict = ["NVCCFLAGS=-O2 -arch=sm_80 -Werror=all-warnings", "FFLAGS=-Wall -Werror"]
    make = ["make", "--silent", "-j3", "-f", EXAMPLES / "Makefile", *strict]
    subprocess.run(make, cwd=folder, check=True, env=os.environ | {"OMPI_FC": "gfortran"})
    return folder


def test_they_build(programs):
    assert all(os.access(programs / name, os.X_OK) for name in ("cg", "transpose", "density"))


@pytest.mark.parametrize(
    ("name", "collective"),
    [
        ("cg", "allreduce"),
        ("transpose", "alltoallw"),
        ("density", "allreduce"),
        ("gradients.py", "iallreduce"),
    ],
)
def test_they_are_right(real, programs, name, collective):
    command = [programs / name]
    if name.endswith(".py"):
        if subprocess.run([sys.executable, "-c", "import cupy, mpi4py"]).returncode != 0:
            pytest.skip("needs CuPy and mpi4py")
        command = [sys.executable, EXAMPLES / name]
    result = real.run(Machine(3, gpus=3), [real.collgpu, "exec", *command]).succeeded_quietly()
    assert result.output.count("right") == 3 and result.paths(KERNELS, collective), result.output
