"""The examples check their own results."""

import subprocess
import sys

import pytest
from launcher import EXAMPLES, KERNELS, Machine


@pytest.mark.parametrize(
    ("name", "collective"),
    [
        ("cg", "allreduce"),
        ("transpose", "alltoallw"),
        ("density", "allreduce"),
        ("gradients.py", "iallreduce"),
    ],
)
def test_they_are_right(real, name, collective):
    command = [real.build / "examples" / name]
    if name.endswith(".py"):
        if subprocess.run([sys.executable, "-c", "import cupy, mpi4py"]).returncode != 0:
            pytest.skip("needs CuPy and mpi4py")
        command = [sys.executable, EXAMPLES / name]
    result = real.run(Machine(3, gpus=3), [real.collgpu, "exec", *command]).succeeded_quietly()
    assert result.output.count("right") == 3 and result.paths(KERNELS, collective), result.output
