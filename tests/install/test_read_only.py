"""A read-only install and home work, or say what to set. Their folders have awkward names."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.install.environment import AWKWARD, PROVE, Environment
from tests.prover.support import run

pytestmark = pytest.mark.slow

# Root can write anywhere, so its tests run as nobody.
AS_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture
def locked(machine, wheel):
    """An install and a home that its user cannot write to, and a current folder that they can."""
    # pytest's folders are private, and so is a Python in root's home.
    python = shutil.which("python3", path=os.defpath) if AS_USER else sys.executable
    if not python or run(python, "-c", "import tomllib", status=None).returncode:
        pytest.skip("the system has no Python 3.11 or later that every user can run")
    with tempfile.TemporaryDirectory(prefix=AWKWARD) as name:
        folder = Path(name)
        locked = Environment(folder, machine, python)
        locked.pip("install", wheel)
        (folder / "home").mkdir()
        shutil.copytree(machine["PATH"], folder / "bin", symlinks=True)
        run("chmod", "-R", "a+rX,a-w", *folder.iterdir())
        folder.chmod(0o777)
        locked.variables |= {"HOME": f"{folder}/home", "PATH": f"{folder}/bin", "TMPDIR": "/tmp"}
        locked.variables |= {"BUILDKIT_STORE": "", "XDG_CACHE_HOME": ""}
        yield locked


def test_a_read_only_install_and_home(locked):
    locked.run("prover", "--help", **AS_USER)
    locked.run("python", "-c", "import prover", **AS_USER)
    assert "set BUILDKIT_STORE" in locked.run(*PROVE, status=1, **AS_USER).stderr

    store = locked.variables["BUILDKIT_STORE"] = f"{locked.folder}/store"
    assert "release: compiled" in locked.prove(**AS_USER)

    # As in a container image: built once, then read-only and with no compiler.
    run("chmod", "-R", "a-w", store)
    locked.prove(env={"PATH": ""}, **AS_USER)
