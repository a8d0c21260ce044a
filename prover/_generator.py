"""Runs a circom witness program, wasm or native, on a JSON file of named inputs."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

from prover import _input_files, _json_input, _memory_file
from prover._errors import BadInputError, FaultError, RejectedError, UnavailableError

_WASM_HOST = os.path.join(os.path.dirname(__file__), "_wasm_host.mjs")
_WASM_HOST_BAD_INPUT = 2


def generate(program: str, inputs: str) -> bytes:
    """The .wtns bytes. They and the inputs are secrets, and pass only through memory."""
    document = _json_input.load(inputs, "a circuit's inputs")
    if not isinstance(document, dict):
        cause = f"it is {_json_input.describe(document)}, not an object of named inputs"
        raise BadInputError(inputs, cause, "leave --generator out if this is the witness itself")
    signals = dict(_signals("", document, inputs))
    if (_input_files.peek(program) or b"").startswith(b"\0asm"):
        return _run_wasm(program, signals, inputs)
    return _run_native(program, signals, inputs)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


def _signals(name: str, value: Any, subject: str) -> Iterator[tuple[str, list[str]]]:
    """Each signal's flat values in decimal. A bus's fields are named as in `p[0].x`."""
    if isinstance(value, dict):
        for field, each in value.items():
            yield from _signals(f"{name}.{field}" if name else field, each, subject)
    elif any(isinstance(leaf, dict) for leaf in _leaves(value)):
        for index, each in enumerate(value):
            yield from _signals(f"{name}[{index}]", each, subject)
    else:
        leaves = (int(leaf) if isinstance(leaf, bool) else leaf for leaf in _leaves(value))
        label = f"input {name!r:.60}"
        yield name, [str(_json_input.number(v, subject, label, signed=True)) for v in leaves]


def _run_wasm(program: str, signals: dict[str, list[str]], inputs: str) -> bytes:
    node = shutil.which("node")
    if node is None:
        cause = "a wasm witness program needs Node.js, and `node` is not on PATH"
        raise UnavailableError(program, cause, "install it, or use circom's native program (--c)")
    done = subprocess.run(
        [node, _WASM_HOST, os.path.abspath(program)],
        input=json.dumps(signals).encode(),
        capture_output=True,
    )
    if done.returncode == _WASM_HOST_BAD_INPUT:
        cause = f"it does not fit {program}: {_last_words(done)}"
        raise BadInputError(inputs, cause, "give every input signal of the circuit, and no other")
    _check(done, program, inputs)
    return done.stdout


def _run_native(program: str, signals: dict[str, list[str]], inputs: str) -> bytes:
    # circom's program takes a negative number only bare, and reads it as a double.
    spelled = {
        name: [int(text) if -(2**53) <= int(text) < 0 else text for text in values]
        for name, values in signals.items()
    }
    with (
        open(_memory_file.create("input"), "w+b") as given,
        open(_memory_file.create("witness"), "rb") as made,
        tempfile.TemporaryDirectory() as folder,
    ):
        given.write(json.dumps(spelled).encode())
        given.flush()
        # Links give the memory files the names that the program expects.
        names = [os.path.join(folder, name) for name in ("input.json", "witness.wtns")]
        descriptors = [given.fileno(), made.fileno()]
        for descriptor, name in zip(descriptors, names, strict=True):
            os.symlink(f"/proc/self/fd/{descriptor}", name)
        try:
            done = subprocess.run(
                [os.path.abspath(program), *names],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
            )
        except OSError as error:
            cause = f"it is not wasm, and cannot be run: {error.strerror}"
            fix = "give circuit_js/circuit.wasm, or the program built in circuit_cpp"
            raise BadInputError(program, cause, fix) from None
        _check(done, program, inputs)
        witness = made.read()
    if not witness.startswith(b"wtns"):
        cause = f"it wrote no witness: {_last_words(done)}"
        raise BadInputError(program, cause, "give a program that takes INPUT.json OUTPUT.wtns")
    return witness


def _last_words(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = (done.stdout if done.stderr is None else done.stderr).decode(errors="replace")
    return "; ".join(lines.strip().splitlines()[-6:])[-600:] or "it printed nothing"


def _check(done: subprocess.CompletedProcess[bytes], program: str, inputs: str) -> None:
    if done.returncode == -9:
        raise FaultError(program, "it was killed", "check the machine's free memory")
    if done.returncode:
        cause = f"{program} refused these inputs: {_last_words(done)}"
        raise RejectedError(inputs, cause, "give inputs that satisfy the circuit")
