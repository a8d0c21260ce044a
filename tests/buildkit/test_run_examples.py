"""Runs the sessions in docs/guides/walk-through.md, and compares what they print."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def session(name):
    """The commands under one heading, each with the output that the page shows."""
    page = (DOCS / "guides/walk-through.md").read_text()
    section = page.partition(f"(../examples/{name})")[2].partition("\n## ")[0]
    text = "".join(re.findall(r"(?s)```console\n(.*?)```", section))
    return [step.partition("\n")[::2] for step in re.split(r"(?m)^\$ ", text)[1:]]


def settled(text):
    """Without what depends on the toolchain: hashes, sizes, and the order that hashes give."""
    text = re.sub(r"\b[0-9a-f]{12,}\b|[\d.]+ [KM]iB|cpython-[\w-]+|python3\.\d+", "*", text)
    return sorted(line for line in text.splitlines() if line)


@pytest.mark.parametrize(
    "name", ["cargo", *(pytest.param(n, marks=pytest.mark.slow) for n in ("make", "extension"))]
)
def test_the_page_is_true(project, nvcc, name):
    if name == "cargo" and not shutil.which("cargo"):
        pytest.skip("needs cargo")
    if name == "extension":
        pytest.importorskip("scikit_build_core")
        project.call(sys.executable, "-m", "venv", "--without-pip", project.root / ".venv")
        (packages,) = project.root.glob(".venv/lib/*/site-packages")
        (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
        (packages / "buildkit").symlink_to(DOCS.parent / "buildkit")
    shutil.copytree(DOCS / "examples" / name, project.root, dirs_exist_ok=True)
    project.write({"../bin/buildkit": f'#!/bin/sh\nexec {sys.executable} -m buildkit "$@"\n'})
    ours = [project.root.parent / "bin", project.root / ".venv/bin", Path(nvcc).parent]
    project.env["PATH"] = ":".join(
        map(str, [*ours, os.environ["PATH"], Path(sys.executable).parent])
    )
    project.env |= {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"}
    project.env["LIBRARY_PATH"] = str(Path(nvcc).parents[1] / "lib")  # For nvcc from PyPI.
    project.env.pop("CARGO_TARGET_DIR", None)
    steps = session(name)
    assert len(steps) > 4
    for command, shown in steps:
        done = project.call("sh", "-c", f"exec 2>&1; {command}", status=None)
        assert settled(done.stdout) == settled(shown), f"$ {command}\n{done.stdout}"
        assert done.returncode == int("error[" in shown)
