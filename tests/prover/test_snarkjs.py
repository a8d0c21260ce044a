"""snarkjs judges our proofs and keys, and we judge its."""

import json

import pytest

import prover
from tests.prover import circuits
from tests.prover.support import (
    BELLMAN_KEYS,
    FIXTURES,
    ZKEYS,
    cli,
    cli_json,
    for_each,
    read_json,
)

WITH_SNARKJS_FILES = [case for case in ZKEYS if case.beside("proof.json").exists()]


def accepts(snarkjs, vk, proof):
    return snarkjs("verify", vk, [str(value) for value in proof.public], proof.to_json())


@for_each(ZKEYS)
def test_each_accepts_the_others_proof(snarkjs, case, outputs):
    cli("prove", case.key, case.witness, *outputs)
    vk, (proof, public) = snarkjs("export_vk", case.key), map(read_json, outputs)
    assert snarkjs("verify", vk, public, proof) is True
    assert snarkjs("verify", vk, public, {**proof, "pi_c": proof["pi_a"]}) is False

    theirs = snarkjs("prove", case.key, case.witness)
    assert theirs["publicSignals"] == public
    ours = prover.VerifyingKey.load(case.key)
    assert ours.verify(prover.Proof.from_json(theirs["proof"]), public)
    assert ours.to_json() == vk


@for_each(WITH_SNARKJS_FILES)
def test_files_are_byte_for_byte_snarkjss(case, tmp_path, outputs):
    cli("export-vk", case.key, tmp_path / "vk.json")
    assert (tmp_path / "vk.json").read_text() == case.beside("verification_key.json").read_text()
    cli("prove", case.key, case.witness, *outputs)
    assert outputs[1].read_text() == case.beside("public.json").read_text()
    stored = prover.Proof.load(case.beside("proof.json"), outputs[1])
    assert json.dumps(stored.to_json(), indent=1) == case.beside("proof.json").read_text()
    assert prover.VerifyingKey.load(tmp_path / "vk.json").verify(stored)


@pytest.mark.parametrize("name", ["bn254-chain", "bn254-nopublic", "bls12381-chain"])
def test_calldata(snarkjs, name):
    public, proof = FIXTURES / name / "public.json", FIXTURES / name / "proof.json"
    expected = snarkjs("calldata", read_json(proof), read_json(public))
    assert cli("calldata", public, proof).stdout == expected + "\n"
    assert list(cli_json("calldata", public, proof).values()) == json.loads(f"[{expected}]")


@for_each(BELLMAN_KEYS)
def test_snarkjs_accepts_our_proof_from_a_bellman_key(snarkjs, case):
    key = case.load()
    assert accepts(snarkjs, key.verifying_key.to_json(), key.prove(case.witness))


# With the two closing rows these are just below, at and just above a domain of 16.
@pytest.mark.parametrize(("constraints", "power"), [(13, 4), (14, 4), (15, 5)])
def test_domain_edges_with_the_smallest_ceremony(snarkjs, curve, constraints, power, tmp_path):
    circuit = circuits.Squares(curve, constraints)
    r1cs, key = tmp_path / "c.r1cs", tmp_path / "c.zkey"
    r1cs.write_bytes(circuit.r1cs())
    snarkjs("setup", curve.snarkjs_name, power, r1cs, key)
    loaded = prover.ProvingKey.load(key)
    assert loaded.info()["domain"] == 2**power
    proof = loaded.prove(circuit.witness(iter(range(2**100, 2**101, 3**40)).__next__))
    assert accepts(snarkjs, snarkjs("export_vk", key), proof)


@pytest.mark.parametrize("source", ["r1cs", "synthetic"])
def test_snarkjs_proves_and_verifies_with_our_key(snarkjs, squares, curve, source, tmp_path):
    key, witness, r1cs = tmp_path / "k.zkey", tmp_path / "w.wtns", tmp_path / "c.r1cs"
    if source == "r1cs":
        made = squares(curve, 40)
        key = made.path
        witness.write_bytes(circuits.wtns(curve, made.witness(1)))
    else:
        shape = ["--constraints", 300, "--dense-share", 0.3, "--curve", curve.name]
        cli("setup", key, *shape, "--witness-out", witness, "--r1cs-out", r1cs)
        assert snarkjs("check_witness", r1cs, witness) is True
    vk, theirs = snarkjs("export_vk", key), snarkjs("prove", key, witness)
    assert snarkjs("verify", vk, theirs["publicSignals"], theirs["proof"]) is True
    assert accepts(snarkjs, vk, prover.ProvingKey.load(key).prove(witness))
