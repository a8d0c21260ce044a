"""A program written against release 0.1.0 still works: its names, flags, statuses and JSON."""

import json

import pytest

from tests.buildkit.conftest import PACKAGE
from tests.buildkit.released import scenario
from tests.surface import breaks

RELEASED = json.loads((scenario.HERE / "surface.json").read_text())


def test_names_parameters_and_flags(project):
    old, now = RELEASED["calls"], scenario.calls(project)
    assert [name for name in old if name not in now or breaks(old[name], now[name])] == []


def test_files_that_projects_and_hooks_name(project):
    for name in ("cmake/buildkit-config.cmake", "include/buildkit_fingerprint.h", "launcher.py"):
        assert (PACKAGE / name).is_file()
    project.python("from buildkit.compile.launcher import main; import buildkit.__main__")
    project.python("from buildkit.workflows.hook.verdict import main")


@pytest.mark.slow
def test_statuses_and_json_fields(project, nvcc):
    now = scenario.reports(project)
    # A field that was null may hold anything.
    now = {
        ask: {*found, *(each.partition(": ")[0] for each in found)} for ask, found in now.items()
    }
    lost = {ask: sorted(set(old) - now[ask]) for ask, old in RELEASED["reports"].items()}
    assert {ask: missing for ask, missing in lost.items() if missing} == {}
