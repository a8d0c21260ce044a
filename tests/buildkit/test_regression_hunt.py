"""Plays docs/guides/regression-hunt.md."""

import re
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def play(project, *arguments):
    project.write({"bin/buildkit": f'#!/bin/sh\nexec "{sys.executable}" -m buildkit "$@"\n'})
    path = f"{project.root}/bin:{project.env['PATH']}"
    script = DOCS / "examples/hunt/run.sh"
    return project.call("bash", script, *arguments, env={"PATH": path}).stdout


def commands(text):
    return re.findall(r"^\$ (.*)", text, re.MULTILINE)


@pytest.mark.slow
def test_the_page_shows_what_the_commands_print(project, nvcc):
    page, output = (DOCS / "guides/regression-hunt.md").read_text(), play(project, "--no-gpu")
    assert commands(output) == [each for each in commands(page) if "compare" not in each]
    # Ids, dates and a compiler's figures differ from machine to machine.
    steady = [line for line in output.splitlines() if not re.search(r"[0-9a-f]{8}|->|sm_", line)]
    assert len(steady) > 20 and all(line in page for line in steady)
    assert re.search(r"stir\(unsigned int\*, int\) \[sm_\d+\]\n +\d+ -> 32 +0 -> \d+", output)


@pytest.mark.gpu
@pytest.mark.slow
def test_the_hunt_runs_on_a_gpu(project, nvcc):
    output = play(project)
    assert commands(output) == commands((DOCS / "guides/regression-hunt.md").read_text())
    assert output.count("every run was seen to load its own build") == 2
