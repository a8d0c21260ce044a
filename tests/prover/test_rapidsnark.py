"""What rapidsnark's users keep: its command line, and `groth16_verify`."""

import ctypes
import json
import random
from pathlib import Path

import pytest

import prover
from tests.prover.reference import BN254
from tests.prover.support import MULTIPLY, ROOT, ZKEYS, cli, for_each, read_json, require, run

NAMES = ("proof", "public", "verification_key")
PROOF, PUBLIC, KEY = (read_json(MULTIPLY / f"{name}.json") for name in NAMES)
VALID, INVALID, ERROR = range(3)


def verify(*documents):
    texts = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in documents]
    error = ctypes.create_string_buffer(200)
    call = ctypes.CDLL(prover.info()["library"]).groth16_verify
    return call(*texts, error, ctypes.c_ulong(len(error))), error.value.decode()


def test_its_command_line(outputs):
    cli("circuit.zkey", "witness.wtns", *outputs, cwd=MULTIPLY)
    assert verify(*(path.read_bytes() for path in outputs), KEY)[0] == VALID
    assert "absent.zkey" in cli("absent.zkey", MULTIPLY / "witness.wtns", *outputs, status=2).stderr
    assert "No such command" in cli("proof", "a", "b", "c", status=2).stderr


def test_a_c_program_compiles_against_the_header(tmp_path):
    folder = Path(prover.info()["library"]).parent
    source = """#include "verifier.h"
    int main(int n, char** a) { return n == 4 ? groth16_verify(a[1], a[2], a[3], 0, 0) : 9; }\n"""
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgroth16", "-o", tmp_path / "caller"]
    run(
        require("gcc"),
        "-Werror",
        f"-I{ROOT}/csrc/include/rapidsnark",
        "-xc",
        "-",
        *link,
        input=source,
    )
    for public, status in [(PUBLIC, VALID), (["34"], INVALID), ({}, ERROR)]:
        run(tmp_path / "caller", *map(json.dumps, (PROOF, public, KEY)), status=status)


@for_each([case for case in ZKEYS if case.beside("proof.json").exists()])
def test_it_accepts_the_proofs_of_snarkjs(case):
    assert verify(*(case.beside(f"{name}.json").read_bytes() for name in NAMES)) == (VALID, "")


@pytest.mark.parametrize(
    ("proof", "public", "key", "status", "words"),
    [
        ({"pi_a": PROOF["pi_a"][:2]}, [33], {}, VALID, ""),
        ({}, ["0x21"], {"curve": "BN254"}, VALID, ""),
        ({}, [str(33 + BN254.r)], {}, INVALID, "below"),
        ({}, [str(33 + 2**256)], {}, INVALID, "below"),
        ({"pi_a": PROOF["pi_c"]}, PUBLIC, {}, INVALID, ""),
        ({"pi_a": ["0", "0", "1"]}, PUBLIC, {}, INVALID, "pi_a"),
        ({"pi_a": [*PROOF["pi_a"][:2], "2"]}, PUBLIC, {}, INVALID, "pi_a"),
        ({}, [], {}, ERROR, "1"),
        ({}, ["-33"], {}, ERROR, "not a field element"),
        ({"pi_b": PROOF["pi_a"]}, PUBLIC, {}, ERROR, "pi_b"),
        ({"protocol": "plonk"}, PUBLIC, {}, ERROR, "protocol"),
        ({"curve": "bls12381"}, PUBLIC, {}, ERROR, "another curve"),
        ({}, PUBLIC, {"vk_alpha_1": ["1", "3", "1"]}, ERROR, "verification key"),
        ({}, PUBLIC, {"nPublic": 2}, ERROR, "nPublic"),
        ({}, b"[" * 100_000, {}, ERROR, "not valid JSON"),
    ],
)
def test_what_is_invalid_and_what_is_an_error(proof, public, key, status, words):
    answer, message = verify({**PROOF, **proof}, public, {**KEY, **key})
    assert answer == status and words in message and bool(message) == (status != VALID)


def test_no_edit_of_a_proof_passes_unless_our_other_reader_passes_it_too():
    draw, text, answers = random.Random(4), json.dumps(PROOF).encode(), set()
    key = prover.VerifyingKey.from_json(KEY)
    punctuation = [at for at, byte in enumerate(text) if not chr(byte).isalnum()]
    for _ in range(400):
        at = draw.choice(punctuation) + draw.randrange(2)
        edited = text[:at] + bytes(draw.choices(b'[]{}",: 0179x', k=draw.randrange(3)))
        edited += text[at + draw.choice([0, 1, 1, 1000]) :]
        answers.add(answer := verify(edited, PUBLIC, KEY)[0])
        if answer == VALID:
            assert key.verify(prover.Proof.from_json(json.loads(edited)), PUBLIC), edited
    assert answers == {VALID, INVALID, ERROR}
