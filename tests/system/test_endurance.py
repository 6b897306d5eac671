"""Memory, descriptors and threads stay bounded."""

import pytest
from launcher import Machine

# What malloc caches for a thread would count as in use.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
PLACES = pytest.mark.parametrize("nodes", ["", "0,1"], ids=["one node", "two nodes"])


@PLACES
def test_requests_and_communicators_do_not_leak(launcher, nodes):
    machine = Machine(ranks=2, gpus=2, nodes=nodes, env=EXACT_HEAP)
    launcher.gtest(machine, "Alone.RequestsAnd*").succeeded_quietly()


@PLACES
def test_a_thousand_communicators(launcher, nodes):
    machine = Machine(ranks=2, gpus=2, nodes=nodes)
    result = launcher.gtest(machine, "Alone.AThousand*").succeeded_quietly()
    assert sum(calls for (path, _), (calls, _) in result.report.items() if path != "stock") > 1000


def test_a_root_that_runs_ahead(launcher):
    launcher.gtest(Machine(ranks=2, nodes="0,1"), "Alone.ARootThat*").succeeded_quietly()


def test_soak(launcher, pytestconfig):
    calls = pytestconfig.getoption("--soak")
    env = EXACT_HEAP | {"COLLGPU_TEST_TRIALS": calls}
    machine = Machine(ranks=2, gpus=2, ucx_with_cuda=not launcher.real_gpu, env=env)
    result = launcher.gtest(machine, "Alone.ASoak*", seconds=240 + calls // 100)
    print(result.succeeded_quietly().output.partition("coll-gpu rank")[0])
