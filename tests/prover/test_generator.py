"""`prover prove --generator`: from input.json to a proof."""

import json
import sys

import pytest

from tests.prover.reference import BN254
from tests.prover.support import BLS_CHAIN, MULTIPLY, NATIVE, cli, read_json, refusal, run

INPUTS = {
    "scale": -1,
    "matrix": [[0, 2**200], ["0x10", "0"]],
    "points": [{"x": 0, "y": 5}, {"x": True, "y": 0}],
}


@pytest.fixture(scope="module")
def compiled(node_modules, tmp_path_factory):
    def circom(source, *options):
        folder = tmp_path_factory.mktemp("circom")
        (folder / "c.circom").write_bytes(source.read_bytes())
        compiler = node_modules / "circom2" / "cli.js"
        run("node", compiler, "c.circom", "--wasm", "--r1cs", "--O1", *options, cwd=folder)
        # circom's own script is not needed.
        return (folder / "c_js" / "c.wasm").rename(folder / "c.wasm")

    return circom


@pytest.fixture(scope="module")
def mixed(compiled):
    wasm = compiled(NATIVE / "buses.circom")
    cli("setup", wasm.with_suffix(".zkey"), "--r1cs", wasm.with_suffix(".r1cs"))
    return wasm


def test_wasm_with_a_key_from_snarkjs(compiled, outputs):
    wasm = compiled(BLS_CHAIN / "circuit.circom", "--prime", "bls12381")
    cli(
        "prove", BLS_CHAIN / "circuit.zkey", BLS_CHAIN / "input.json", *outputs, "--generator", wasm
    )
    assert read_json(outputs[1]) == read_json(BLS_CHAIN / "public.json")


def test_wasm_takes_every_kind_of_input(mixed, outputs, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(INPUTS), encoding="utf-16")
    cli("prove", mixed.with_suffix(".zkey"), tmp_path / "in.json", *outputs, "--generator", mixed)
    assert read_json(outputs[1]) == [str(-(2**200 + 2 * 16 + 3 * 5 + 4) % BN254.r)]


@pytest.mark.parametrize(
    ("inputs", "status", "cause"),
    [
        ({**INPUTS, "scale": 0}, 1, "assertion failed"),
        ({**INPUTS, "scale": 1.5}, 2, "'scale' is not a field element"),
        ({**INPUTS, "matrix": [1, 2, 3]}, 2, "matrix takes 4 values, not 3"),
        ({"sacle": 1}, 2, "no input named sacle"),
        ({"scale": 1}, 2, "1 of the 9"),
        ([1, 2], 2, "not an object of named inputs"),
    ],
)
def test_wasm_refuses(mixed, inputs, status, cause, outputs, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(inputs))
    arguments = mixed.with_suffix(".zkey"), tmp_path / "in.json", *outputs, "--generator", mixed
    assert cause in refusal("prove", *arguments, status=status)


def test_a_native_program(outputs, tmp_path):
    """circom's own needs nasm and GMP to build, so a script with its arguments stands in."""
    program = tmp_path / "my circuit"
    program.write_text(
        f"#!{sys.executable}\n"
        "import json, sys\n"
        "from tests.prover import circuits, reference\n"
        "a, b = (int(json.load(open(sys.argv[1]))[name][0]) for name in 'ab')\n"
        "a or sys.exit('Failed assert in template Multiply')\n"
        "open(sys.argv[2], 'wb').write(circuits.wtns(reference.BN254, [1, a * b, a, b]))\n"
    )
    (tmp_path / "in.json").write_text('\ufeff{"a": "0x5", "b": 7}')
    arguments = MULTIPLY / "circuit.zkey", "in.json", *outputs, "--generator", program.name
    assert "cannot be run" in refusal("prove", *arguments, cwd=tmp_path)
    program.chmod(0o755)
    cli("prove", *arguments, cwd=tmp_path)
    assert read_json(outputs[1]) == ["35"]
    (tmp_path / "in.json").write_text('{"a": 0, "b": 7}')
    assert "Failed assert" in refusal("prove", *arguments, cwd=tmp_path, status=1)
