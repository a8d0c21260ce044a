"""Callers in C and Rust, and the struct layouts that they share with ctypes."""

import ctypes
import json
import re
import shutil
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest

import prover
from prover import _abi
from tests.prover import circuits
from tests.prover.reference import pack
from tests.prover.support import (
    CHAIN,
    CUBECHAIN,
    FIXTURES,
    MULTIPLY,
    NATIVE,
    ROOT,
    buildkit_cli,
    read_json,
    require,
    run,
)

INCLUDE = ROOT / "csrc" / "include"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
HEADERS = re.sub(
    r"/\*.*?\*/", "", "".join(path.read_text() for path in INCLUDE.glob("*.h")), flags=re.DOTALL
)


@pytest.fixture(scope="module")
def c_layouts(tmp_path_factory):
    """A line for every struct in the headers: its name and size, then name@offset+size."""
    source = ["#include <stddef.h>", "#include <stdio.h>", '#include "groth16_tools.h"']
    source.append("int main(void) {")
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", HEADERS, re.DOTALL):
        source.append(f'printf("\\n{name} %zu", sizeof({name}));')
        for field in re.findall(r"(\w+)(?:\[\d+\])*[,;]", body):
            sizes = f"offsetof({name}, {field}), sizeof((({name}*)0)->{field})"
            source.append(f'printf(" {field}@%zu+%zu", {sizes});')
    program = tmp_path_factory.mktemp("layout") / "layout"
    compile_c = [require("gcc"), *STRICT, f"-I{INCLUDE}", "-xc", "-", "-o", program]
    run(*compile_c, input="\n".join([*source, "}\n"]))
    return set(run(program).stdout.strip().splitlines())


def test_ctypes_has_every_struct_as_c_has_it(c_layouts):
    def line(name, struct):
        members = [(field, getattr(struct, field)) for field, _ in struct._fields_]
        name = "g16" + re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        return f"{name} {ctypes.sizeof(struct)}" + "".join(
            f" {field}@{member.offset}+{member.size}" for field, member in members
        )

    structs = {name: value for name, value in vars(_abi).items() if hasattr(value, "_fields_")}
    assert {line(*struct) for struct in structs.items()} == c_layouts


def test_ctypes_passes_arguments_of_the_declared_widths():
    declared = dict(re.findall(r"G16_API [^(]*?\bg16_(\w+)\((.*?)\);", HEADERS, re.DOTALL))
    for name, (_, *arguments) in _abi.SIGNATURES.items():
        parameters = [each for each in declared[name].split(",") if each != "void"]
        widths = [4 if re.fullmatch(r"\s*uint32_t \w+", each) else 8 for each in parameters]
        assert list(map(ctypes.sizeof, arguments)) == widths, name


def test_null_arguments_are_errors_not_crashes():
    library = ctypes.CDLL(prover.info()["library"])
    for name, (result, *arguments) in _abi.SIGNATURES.items():
        if result is _abi.Status and arguments != [ctypes.c_uint32]:  # A device's number alone.
            assert library[f"g16_{name}"](*[None] * len(arguments)) == 2, name
        elif name.endswith("_free"):
            library[f"g16_{name}"](None)


def test_a_program_written_for_rapidsnark(snarkjs, tmp_path):
    folder, program = Path(prover.info()["library"]).parent, tmp_path / "caller"
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgroth16", "-o", program]
    run(require("gcc"), *STRICT, f"-I{INCLUDE}/rapidsnark", NATIVE / "rapidsnark_caller.c", *link)
    for case in (CHAIN, FIXTURES / "bls12381-nopublic"):
        results = json.loads(run(program, case / "circuit.zkey", case / "witness.wtns").stdout)
        assert len(results) == 4
        for proof, public in results:
            assert public == read_json(case / "public.json")
            assert snarkjs("verify", read_json(case / "verification_key.json"), public, proof)
    run(program, CHAIN / "circuit.zkey", MULTIPLY / "witness.wtns", status=3)
    assert run(program, CHAIN / "circuit.zkey", CHAIN / "bad_witness.wtns", status=1).stderr.strip()


@pytest.fixture(scope="module")
def rust_examples(tmp_path_factory):
    target = tmp_path_factory.mktemp("cargo")
    cargo = [require("cargo"), "build", "--examples", "--locked", "--offline"]
    build = [sys.executable, "-m", "buildkit", "run", "--", *cargo]
    environment = {"CARGO_TARGET_DIR": str(target), "RUSTFLAGS": "-D warnings"}
    if not shutil.which("buildkit"):
        environment["GROTH16_CUDA_LIB"] = buildkit_cli("path", "groth16_cuda").stdout.strip()
    run(*build, cwd=ROOT / "csrc" / "rust", env=environment)
    return target / "debug" / "examples"


def test_rust_has_its_structs_as_c_has_them(c_layouts, rust_examples):
    lines = run(rust_examples / "layout").stdout.splitlines()
    # `sys` is public, so its options cannot gain fields. `struct_size` tells the library.
    (options,) = (line for line in c_layouts if line.startswith("g16_options "))
    name, _, *members = options.split()
    assert set(lines) <= c_layouts | {" ".join([name, "48", *members[:8]])}
    assert len(lines) == (ROOT / "csrc/rust/src/sys.rs").read_text().count("#[repr(C)]")


def test_rust_gives_bellmans_bytes(rust_examples, tmp_path):
    def prove(assignment, **options):
        for field in fields(assignment):
            (tmp_path / field.name).write_bytes(getattr(assignment, field.name))
        keys = CUBECHAIN / "circuit.params", CUBECHAIN / "circuit.vk"
        return run(rust_examples / "prove", *keys, tmp_path, **options)

    scalars = read_json(CUBECHAIN / "proof_rs.json")
    (tmp_path / "blinding").write_bytes(pack(int(scalars[name]) for name in "rs"))
    values = circuits.wtns_values(CUBECHAIN / "witness.wtns")
    good = circuits.assignment(CUBECHAIN / "circuit.r1cs", values)
    inspected = json.loads(buildkit_cli("inspect", rust_examples / "prove", "--json").stdout)
    assert prove(good).stdout.strip() == inspected["fingerprint"]
    proofs = (tmp_path / "proofs").read_bytes()
    assert proofs[:192] == (CUBECHAIN / "proof.bin").read_bytes() != proofs[192:]
    key = prover.VerifyingKey.load(CUBECHAIN / "circuit.vk")
    assert key.verify(prover.Proof.from_bytes(proofs[192:]), read_json(CUBECHAIN / "public.json"))

    assert "does not satisfy" in prove(replace(good, a=good.b), status=1).stderr
    assert "fewer bits" in prove(replace(good, aux_in_a=b""), status=1).stderr
