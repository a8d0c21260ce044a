"""A short pass of the oracle: no false "fresh", and every build is what one from nothing gives."""

import shutil

import pytest

from tests.buildkit.oracle.campaign import Trial
from tests.buildkit.oracle.projects import KINDS


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind != "make")) for kind in KINDS]
)
def test_random_edits_under_each_tool(kind, tmp_path):
    if kind == "cargo" and not shutil.which("cargo"):
        pytest.skip("needs cargo")
    trial = Trial(kind, 0, tmp_path)
    trial.run(edits=6)
    assert trial.counts["fresh"] and trial.counts["stale"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_build_script_that_failed_and_then_ran_without_us_is_run_again(tmp_path):
    trial = Trial("cargo", 501, tmp_path)
    trial.run(edits=13)
    assert "plain build" in trial.history[-3:]
