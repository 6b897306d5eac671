"""Each place where the component calls CUDA, NVML, UCX or shared memory fails in turn, on one rank.

With --site-depth=N, a place is N frames of the stack, and each is tried both once and lastingly.
"""

import copy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from launcher import TOPOLOGIES, Machine

CALLS = "Alone.EveryKindOfCall*:Alone.EveryFormOfAStaged*"
# These move data or are needed to. If any other fails, there is a slower way.
MAY_GIVE_ERRORS = re.compile(
    r"cuLaunchKernel|cuMem(cpy|set|HostAlloc)|cuStream(Query|Wait)|cuEvent"
    r"|cuCtx(GetCurrent|Push|GetStream)|cuPointer|cuDevicePrimaryCtxRetain|ucp_(tag|request|ep)_"
)
# No copy can be made without these, so only a passing failure can be got round.
NEEDED_FOR_COPIES = re.compile(r"cuCtxGetDevice|cuDeviceGet")

BUS_IDS = {"EMULATED_BUS_IDS": "0000:31:00.0,0000:31:01.0"}
MACHINES = {
    "separate GPUs": Machine(2, gpus=2, ucx_with_cuda=True),
    "a shared GPU": Machine(2, ucx_with_cuda=True),
    "two nodes": Machine(
        3,
        gpus=2,
        nodes="0,1,0",
        ucx_with_cuda=True,
        mca={"coll_gpu_gpudirect_distance": "any"},
        env=BUS_IDS,
    ),
    "NVML and NICs": Machine(
        2,
        gpus=2,
        nodes="0,1",
        ucx_with_cuda=True,
        env=BUS_IDS | {"HWLOC_XMLFILE": TOPOLOGIES / "cube-mesh.xml"},
    ),
}


@pytest.fixture(scope="module")
def tried():
    """Whether the failure has struck, for each place that a machine has tried."""
    return {}


def fault_of(result, ranks, function, lasts):
    if result.status != 0:
        return f"status {result.status}"
    if "-" not in "".join(result.outcomes(2 * ranks)):
        return None
    if not (MAY_GIVE_ERRORS.match(function) or (lasts and NEEDED_FOR_COPIES.match(function))):
        return "an error, where stepping down would do"
    named = re.search(r"collective failed on .*\n\n.*(cu|ucp_)\w+ failed", result.output)
    return None if named else "an error without its cause"


@pytest.mark.parametrize("name", MACHINES)
def test_the_result_is_right_or_an_error_and_no_rank_waits(emulated, pytestconfig, tried, name):
    depth = pytestconfig.getoption("--site-depth")

    def run(**env):
        machine = copy.deepcopy(MACHINES[name])
        machine.env |= env | {"EMULATED_SITE_DEPTH": depth}
        machine.mca["coll_gpu_timeout"] = 0
        return emulated.gtest(machine, CALLS, seconds=60)

    def try_site(case):
        function, site, lasts = case
        result = run(EMULATED_FAIL_AT=f"{site}:0", EMULATED_FAILURE_LASTS=int(lasts))
        fault = fault_of(result, MACHINES[name].ranks, function, lasts)
        return "made " in result.output, fault and f"{case}: {fault}\n{result.output}"

    listing = run(EMULATED_LIST_SITES=0).succeeded()
    assert "-" not in "".join(listing.outcomes(2 * MACHINES[name].ranks))
    sites = re.findall(r"site (\w+) (\d+)", listing.output)
    sites = [site for site in sites if depth > 1 or not tried.get(site)]
    cases = [(*site, lasts) for site in sites for lasts in ([False, True] if depth > 1 else [True])]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(try_site, cases))
    faults = [fault for _, fault in results if fault]
    assert not faults, "\n".join(faults)

    for (function, site, _), (has_struck, _) in zip(cases, results, strict=True):
        tried[function, site] = tried.get((function, site)) or has_struck
    missed = sorted(function for (function, _), has_struck in tried.items() if not has_struck)
    print(f"Of {len(tried)} places so far, no failure struck in {missed}")
    # Timing decides whether a few calls of CUDA are made, such as those that wait behind an event.
    assert len(missed) <= 0.2 * len(tried), missed
    assert all(function.startswith("cu") for function in missed), missed
