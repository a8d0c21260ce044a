"""The oldest release of every dependency on the oldest Python, and the newest of both."""

import os
import shutil
import sys
import tomllib

import pytest

from tests.install.environment import Environment
from tests.prover.support import ROOT

pytestmark = pytest.mark.slow

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Between them, these call into every dependency.
USERS = [
    "tests/buildkit/executor/test_service.py::test_what_can_be_mended_costs_nothing",
    "tests/buildkit/test_build.py",
    "tests/buildkit/test_export.py",
    "tests/buildkit/test_remote.py::test_a_second_machine_compiles_nothing",
    "tests/buildkit/test_remote.py::test_a_reader_with_trusted_keys_takes_no_others",
    "tests/buildkit/test_remote.py::test_other_clients_need_only_get_head_and_put",
    "tests/buildkit/test_watch.py",
    "tests/prover/test_cluster.py",
    "tests/prover/test_commands.py",
    "tests/prover/test_daemon.py",
]


def lower_bounds():
    """Every requirement that users install, pinned to the oldest release that it allows."""
    extras = PYPROJECT["project"]["optional-dependencies"]
    wanted = [*PYPROJECT["build-system"]["requires"], *PYPROJECT["project"]["dependencies"]]
    wanted += [each for name in extras.keys() - {"test", "lint", "cuda"} for each in extras[name]]
    assert all(each.count(">=") == 1 for each in wanted), "each needs a lower bound"
    return sorted({each.replace(">=", "==") for each in wanted})


def python(version):
    if f"{sys.version_info.major}.{sys.version_info.minor}" == version:
        return sys.executable
    return shutil.which(f"python{version}") or pytest.skip(f"Python {version} is not installed")


def run_tests(environment, *arguments):
    """With the tests' own store, where the checkout's prover is."""
    path = {"PATH": f"{environment.venv}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={environment.folder}/t"]
    environment.variables = path
    environment.run("python", "-m", "pytest", *options, *arguments, cwd=ROOT)


def test_the_lower_bounds(tmp_path, machine, source):
    oldest = python(PYPROJECT["project"]["requires-python"].removeprefix(">="))
    old = Environment(tmp_path, machine, oldest)
    old.pip("install", *lower_bounds(), "pytest", "moto[s3]", "flask", "flask-cors")
    old.pip("install", "--no-build-isolation", "--no-index", source)
    old.prove()
    old.run("python", "-c", "import cupy; cupy.RawModule, cupy.cuda.runtime.getDeviceCount")
    run_tests(old, *USERS, "-k", "not descriptor")  # protoc needs a newer protobuf.


def test_the_newest_python(tmp_path, machine, wheel):
    """NEWEST_PYTHON names it. `PYTHON=… tests/run.sh` runs the whole quick suite on one."""
    newest = os.environ.get("NEWEST_PYTHON") or pytest.skip("NEWEST_PYTHON is not set")
    new = Environment(tmp_path, machine, newest)
    new.run("python", "-m", "ensurepip", status=None)  # Our pip may be too old to run on it.
    new.pip("install", f"{wheel}[plot]", "pytest")
    new.prove()
    run_tests(new, "tests/buildkit/test_build.py", "tests/prover/test_commands.py")
