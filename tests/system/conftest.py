"""Options and fixtures of the system tests, which run the installed product under mpirun."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from launcher import RIGS, Launcher


def pytest_addoption(parser):
    parser.addoption("--build", default="build", help="folder built by scripts/build --tests")
    parser.addoption("--gpu", action="store_true", help="use the real GPU, not the emulated one")
    parser.addoption("--ucx-with-cuda", help="library folder of a UCX built with CUDA, for --gpu")
    parser.addoption("--other-build", help="folder built for the other series of Open MPI")
    parser.addoption("--fuzz", type=int, default=50_000, help="inputs in test_fuzz.py")
    parser.addoption("--soak", type=int, default=3000, help="calls in test_soak")
    parser.addoption("--site-depth", type=int, default=1, help="see test_every_failure.py")


@pytest.fixture(scope="session")
def launcher(request):
    option = request.config.getoption
    return Launcher(Path(option("--build")).resolve(), option("--gpu"), option("--ucx-with-cuda"))


@pytest.fixture
def emulated(launcher):
    if launcher.real_gpu:
        pytest.skip("needs the emulated GPU")
    return launcher


@pytest.fixture
def real(launcher):
    if not launcher.real_gpu:
        pytest.skip("needs a real GPU")
    return launcher


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The state folder of five nodes in network namespaces."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("namespace nodes need root and iproute2")
    rig = tmp_path_factory.mktemp("cluster")
    environment = os.environ | {"RIG": str(rig)}
    try:
        subprocess.run([RIGS / "cluster.sh", "up", "5"], env=environment, check=True)
        yield rig
    finally:
        subprocess.run([RIGS / "cluster.sh", "down"], env=environment, check=True)
