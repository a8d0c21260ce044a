import functools
import json
import random
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.prover import circuits, reference, support


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(params=[reference.BN254, reference.BLS12_381], ids=lambda curve: curve.name)
def curve(request):
    return request.param


@pytest.fixture
def outputs(tmp_path):
    return tmp_path / "proof.json", tmp_path / "public.json"


@pytest.fixture
def file(tmp_path):
    def write(contents, name="file"):
        data = contents if isinstance(contents, bytes) else json.dumps(contents).encode()
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def node_modules():
    support.require("node")
    folder = support.NODE / "node_modules"
    if not (folder / "snarkjs").exists():
        pytest.skip("snarkjs is not installed: run `npm install --prefix tests/prover/node`")
    return folder


@pytest.fixture(scope="session")
def snarkjs(node_modules):
    command = ["node", support.NODE / "snarkjs_server.mjs"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as server:

        def call(*request):
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
            assert "error" not in answer, answer
            return answer["result"]

        yield call


@dataclass(frozen=True)
class Compiled:
    """A circuit's files, laid out as circom writes them."""

    folder: Path

    @property
    def wasm(self):
        return self.folder / "c_js" / "c.wasm"

    @functools.cached_property
    def key(self):
        key = self.folder / "c.zkey"
        support.cli("setup", key, "--r1cs", self.folder / "c.r1cs", "--backend", "cpu")
        return key


@pytest.fixture(scope="session")
def circom(node_modules, tmp_path_factory):
    @functools.cache
    def compiled(source, *options):
        folder = tmp_path_factory.mktemp("circom")
        (folder / "c.circom").write_bytes(source.read_bytes())
        compiler = node_modules / "circom2" / "cli.js"
        support.run("node", compiler, "c.circom", "--wasm", "--r1cs", "--sym", *options, cwd=folder)
        return Compiled(folder)

    return compiled


@pytest.fixture
def multiply(circom):
    """The module of the bn254-multiply fixture's key."""
    return circom(support.MULTIPLY / "circuit.circom").wasm


@pytest.fixture
def script(file):
    """Makes a shell script that stands in for circom's native program."""

    def write(body, name="circuit"):
        path = file(f"#!/bin/sh\n{body}\n".encode(), name)
        path.chmod(0o755)
        return path

    return write


@dataclass(frozen=True)
class MadeKey:
    circuit: circuits.Squares
    r1cs: Path
    path: Path

    def witness(self, seed):
        draw = random.Random(seed)
        return self.circuit.witness(lambda: draw.randrange(self.circuit.curve.r))


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """Makes, once each, a zkey for the `Squares` circuit of a curve and size."""

    @functools.cache
    def make(curve, constraints):
        folder = tmp_path_factory.mktemp("squares")
        made = MadeKey(circuits.Squares(curve, constraints), folder / "c.r1cs", folder / "c.zkey")
        made.r1cs.write_bytes(made.circuit.r1cs())
        support.cli("setup", made.path, "--r1cs", made.r1cs, "--backend", "cpu", "--seed", 1)
        return made

    return make


@pytest.fixture
def small(squares):
    return squares(reference.BN254, 40)


@pytest.fixture
def start():
    from tests.prover.daemon import Daemon

    # Short, since a socket's path is limited to 107 bytes.
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def daemon(*options, backend="cpu", **more):
            return Daemon(stack, folder, "--json", "--backend", backend, *options, **more)

        yield daemon


@pytest.fixture(scope="session")
def slow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    key, witness = folder / "k.zkey", folder / "w.wtns"
    support.cli("setup", key, "--size", 15, "--witness-out", witness)
    return key, witness
