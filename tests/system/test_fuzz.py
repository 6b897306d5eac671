"""libFuzzer on the parser of tuning files, under ASan and UBSan."""

import re
import shutil
import subprocess

import pytest

SEED = """coll-gpu-tuning 1 # why
network-latency-us 2.5
lane-gbs 23.1
node-gbs 180
nodes 4
ranks 8
from-bytes 0 tree
from-bytes 4096 two_shot,ring
end
"""


def test_tuning_files(launcher, pytestconfig, tmp_path):
    library = launcher.build / "libengine.a"
    if not shutil.which("clang++") or not library.exists():
        pytest.skip("needs clang++, and the build's libengine.a")
    sources = ["tests/fuzz/tuning_file.cpp", "src/hier/tuning.cpp", "src/hier/forced.cpp"]
    flags = ["-std=c++20", "-Isrc", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover"]
    fuzzer = tmp_path / "fuzzer"
    subprocess.run(
        ["clang++", *flags, *sources, library, "-o", fuzzer], cwd=pytestconfig.rootpath, check=True
    )
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/seed").write_text(SEED)
    runs = pytestconfig.getoption("--fuzz")
    command = [fuzzer, f"-runs={runs}", "-seed=1", "-timeout=5", "corpus"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and re.search(f"Done {runs} runs", done.stderr), done.stderr
