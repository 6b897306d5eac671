"""Includes follow the arrows of docs/architecture.md."""

import re

import pytest

MAY_INCLUDE = {
    "base": set(),  # Every folder may include it.
    "kernels": set(),
    "hier": set(),
    "ucx_glue": set(),
    "device": {"kernels"},
    "engine": {"hier", "device", "kernels", "ucx_glue"},
    "coll_gpu": {"engine", "hier", "device", "kernels"},
    "tools": {"engine", "hier", "device", "kernels", "ucx_glue"},
}
# The folders that may include a library's headers.
OWNERS = {
    r"(ompi|opal)[/_]": {"coll_gpu/glue"},
    r"mpi[.-]": {"coll_gpu", "tools"},
    r"uc[pmst]/": {"ucx_glue"},
    r"cuda|nvtx|nvml": {"device", "kernels"},
    r"hwloc": {"hier"},
}


@pytest.fixture(scope="module")
def includes(pytestconfig):
    source = pytestconfig.rootpath / "src"
    found = [
        (str(path.relative_to(source)), header)
        for path in source.rglob("*.[ch]*")
        for header in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.M)
    ]
    assert {file.split("/")[0] for file, _ in found} == set(MAY_INCLUDE)
    return found


def test_no_include_points_back(includes):
    pairs = [(file, file.split("/")[0], header.split("/")[0]) for file, header in includes]
    assert [
        (file, to)
        for file, own, to in pairs
        if to in MAY_INCLUDE and to not in {own, "base", *MAY_INCLUDE[own]}
    ] == []


def test_each_library_stays_in_its_folder(includes):
    assert [
        (file, header)
        for file, header in includes
        for pattern, folders in OWNERS.items()
        if re.match(pattern, header) and not file.startswith(tuple(folders))
    ] == []
