"""Empty environments outside the checkout, and one commit of it to install there."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.install.environment import AWKWARD, Environment
from tests.prover.checkout import Checkout
from tests.prover.support import require, run


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    require("git")
    root = Checkout(tmp_path_factory.mktemp("source")).root
    git = ["git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "-m", "The work tree")
    return root


@pytest.fixture(scope="session")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=folder)
    (made,) = folder.glob("*-py3-none-any.whl")
    return made


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """The variables of a machine with g++ and git, and no CUDA, CMake, Ninja or make.

    Its store is shared, so that only the first install compiles anything.
    """
    require("g++")
    folder = tmp_path_factory.mktemp("machine")
    (folder / "bin").mkdir()
    for directory in reversed(os.environ["PATH"].split(os.pathsep)):
        if Path(directory) == Path(sys.prefix, "bin"):
            continue
        for program in Path(directory).glob("*"):
            if not re.match("nv|cmake|ninja|g?make$|clang|buildkit|prover", program.name):
                (folder / "bin" / program.name).unlink(missing_ok=True)
                (folder / "bin" / program.name).symlink_to(program)
    unset = [name for name in os.environ if name.startswith(("CUDA", "BUILDKIT_", "PROVER_"))]
    paths = {"PATH": f"{folder}/bin", "BUILDKIT_STORE": f"{folder}/store", "PYTHONPATH": ""}
    return dict.fromkeys(unset, "") | paths


@pytest.fixture
def empty(tmp_path, machine):
    return Environment(tmp_path / AWKWARD, machine)
