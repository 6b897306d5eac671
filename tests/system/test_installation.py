"""What an installation holds beside the component."""

import re
import shutil
import subprocess
import sys

import pytest
from launcher import Machine

HOST_BENCH = ["bench", "--memory", "host", "--max", "4K", "--samples", "2"]


def test_the_modulefile_loads_the_component_for_plain_programs(launcher):
    modulecmd = shutil.which("modulecmd")
    if not modulecmd:
        pytest.skip("needs Environment Modules")
    module = launcher.build / "prefix/share/modulefiles/coll-gpu"
    around = ["sh", "-c", f'eval "$({modulecmd} sh load "$0")" && exec "$@"', module]
    result = launcher.run(Machine(2, gpus=0), ["collgpu", *HOST_BENCH], around=around)
    assert result.succeeded().report


def test_the_man_page_has_every_command(launcher):
    page = (launcher.build / "prefix/share/man/man1/collgpu.1").read_text()
    commands = re.findall(r"^  (\w+) ", launcher.tool("--help").output, re.M)
    assert re.findall(r"^\.TP\n\.B (\w+)", page, re.M) == commands != []


def test_plot_draws_what_bench_wrote(launcher, tmp_path):
    pytest.importorskip("matplotlib")
    bench = [launcher.collgpu, *HOST_BENCH, "--csv", "--progress"]
    output = launcher.run(Machine(2, gpus=0), bench).succeeded().output
    assert "3 of 3 rows done" in output
    (tmp_path / "$ours$.csv").write_text(output)
    (tmp_path / "saved.csv").write_text("\ufeff" + output.upper().replace("\n", "\r\n\r\n"))
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")

    def plot(*files):
        command = [sys.executable, launcher.build / "prefix/share/coll-gpu/plot", *files]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert plot("$ours$.csv", "saved.csv").returncode == 0
    picture = (tmp_path / "bench.svg").read_text()
    assert "<!-- $ours$ -->" in picture and "<!-- saved -->" in picture
    assert plot("other.csv").stderr == "plot: other.csv has no rows from collgpu bench --csv\n"
