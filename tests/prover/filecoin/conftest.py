import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

import buildkit
import prover
from prover._filecoin import library, reference
from tests.prover.support import ROOT, cli, require


@pytest.fixture(scope="session")
def built():
    try:
        library.locate(library.SYNTHESIS)
        library.locate(library.REFERENCE)
    except (prover.UnavailableError, buildkit.StaleBuildError):
        require("cargo")
        cli("filecoin", "build")


@pytest.fixture(scope="session")
def sealed(built, tmp_path_factory):
    """The path of a case, by name, from 2 KiB sectors that Filecoin's own code has sealed."""
    folder = tmp_path_factory.mktemp("sealed")
    reference.run(folder, "sealed", folder)
    return lambda name: folder / f"{name}.json"


@pytest.fixture(scope="session")
def sparse(built, tmp_path_factory):
    def make(kind, size):
        case = tmp_path_factory.mktemp("sparse") / "case.json"
        reference.run(case.parent, "sparse", kind, size, case)
        return case

    return make


@pytest.fixture(scope="session")
def stock_keys(sealed, tmp_path_factory):
    """The folder of keys made by bellperson, once it holds those of the named cases."""
    folder = os.environ.get("PROVER_TEST_FILECOIN_KEYS") or tmp_path_factory.mktemp("keys")

    def make(*names):
        for name in names:
            reference.run(folder, "keys", sealed(name))
        return ROOT / folder

    return make


@pytest.fixture
def own_keys(stock_keys, tmp_path):
    """A copy of the WindowPoSt key, to damage."""
    window = stock_keys("window-post-0")
    smallest = min(window.glob("*.params"), key=lambda path: path.stat().st_size)
    (tmp_path / "keys").mkdir()
    return [
        tmp_path / shutil.copy(smallest.with_suffix(suffix), tmp_path / "keys")
        for suffix in (".params", ".vk")
    ]


@pytest.fixture
def serve(built):
    pytest.importorskip("grpc_health")
    from tests.prover.filecoin.curio import Daemon

    with ExitStack() as stack:
        # Short, since a socket's path is limited to 107 bytes.
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(keys, *options, backend="cpu", env=None):
            words = ["serve", "--json", "--filecoin", keys, "--backend", backend, *options]
            log = stack.enter_context(open(f"{folder}/log", "a+"))
            process = subprocess.Popen(
                [sys.executable, "-m", "prover", *map(str, words)],
                cwd=ROOT,
                env={**os.environ, "XDG_RUNTIME_DIR": folder, **(env or {})},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return Daemon(stack, process, ROOT / log.name)

        yield start
