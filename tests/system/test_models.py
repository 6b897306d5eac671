"""Spin tries every interleaving of the protocols in tests/models, and finds the planted faults."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

MODELS = sorted((Path(__file__).resolve().parent.parent / "models").glob("*.pml"))
CASES = [
    (model, fault)
    for model in MODELS
    for fault in [None, *re.findall(r"Fault (\w+):", model.read_text())]
]


@pytest.mark.parametrize(
    ("model", "fault"), CASES, ids=[f"{model.stem} {fault or ''}" for model, fault in CASES]
)
def test_model(model, fault, tmp_path):
    if not shutil.which("spin"):
        pytest.skip("needs spin")
    for command in (
        ["spin", *([f"-D{fault}"] if fault else []), "-a", model],
        ["cc", "-w", "-DSAFETY", "pan.c", "-o", "pan"],
        ["./pan"],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    print(done.stdout)
    if fault:
        assert re.search("pan:1: (assertion violated|invalid end state)", done.stdout)
    else:
        assert "errors: 0" in done.stdout
        assert not re.search("Search not completed|depth too small", done.stdout)
