"""bellman's keys, its 192-byte proofs, and bellperson's assignments."""

import json
import re
from dataclasses import replace

import pytest

import prover
from tests.prover import circuits
from tests.prover.reference import BLS12_381
from tests.prover.support import (
    BELLMAN_KEYS,
    BLS_CHAIN,
    CUBECHAIN,
    EXTRA,
    FIXTURES,
    cli,
    cli_json,
    for_each,
    only_with_extra,
    read_json,
    refusal,
)

KEY, R1CS, WITNESS = (
    CUBECHAIN / name for name in ("circuit.params", "circuit.r1cs", "witness.wtns")
)


@for_each(BELLMAN_KEYS)
def test_bellmans_bytes_from_a_witness_and_from_an_assignment(case, backend):
    scalars = read_json(case.beside("proof_rs.json"))
    blinding = int(scalars["r"]), int(scalars["s"])
    proof = case.load(backend=backend).prove(case.witness, insecure_test_blinding=blinding)
    assert proof.to_bytes() == case.beside("proof.bin").read_bytes()
    assert proof == prover.Proof.load(case.beside("proof.bin"), case.beside("public.json"))

    assignment = circuits.assignment(
        case.beside("circuit.r1cs"), circuits.wtns_values(case.witness)
    )
    key = prover.ProvingKey.load(case.key, backend=backend)
    assert key.prove(assignment, insecure_test_blinding=blinding) == proof


def test_the_command_writes_192_bytes_that_verify_under_every_form_of_key(outputs, tmp_path):
    cli("prove", KEY, WITNESS, *outputs, "--r1cs", R1CS)
    assert outputs[0].stat().st_size == 192
    assert read_json(outputs[1]) == read_json(CUBECHAIN / "public.json")
    cli("export-vk", KEY, tmp_path / "vk.json")
    for key in (KEY, CUBECHAIN / "circuit.vk", tmp_path / "vk.json"):
        assert cli("verify", key, outputs[1], outputs[0]).stdout == "valid\n"


def test_ten_partitions_make_1920_bytes(backend, outputs, tmp_path):
    folder = FIXTURES / "bellman-multiply"
    key, (proof, public) = folder / "circuit.params", outputs
    arguments = ["--r1cs", folder / "circuit.r1cs", "--backend", backend]
    for n in range(10):
        (tmp_path / f"{n}.json").write_text(json.dumps([1, 7 * n, 7, n]))
        arguments += ["--also", tmp_path / f"{n}.json"] if n else []
    cli("prove", key, tmp_path / "0.json", proof, public, *arguments)
    assert proof.stat().st_size == 1920
    assert read_json(public) == [[str(7 * n)] for n in range(10)]
    assert cli_json("verify", key, public, proof)["count"] == 10

    public.write_text(json.dumps([7 * n for n in range(10)]))
    cli("verify", key, public, proof)
    public.write_text(json.dumps([7 * n for n in range(9)] + [1]))
    assert "proof 9 of" in refusal("verify", key, public, proof, status=1)
    proof.write_bytes(proof.read_bytes()[:192])
    public.write_text(json.dumps([[0], [7]]))
    assert "2 lists of values for 1 proofs" in refusal("verify", key, public, proof)


def test_a_witness_needs_the_constraints(outputs):
    assert "r1cs" in refusal("prove", KEY, WITNESS, *outputs)
    other = FIXTURES / "bellman-multiply" / "circuit.r1cs"
    refusal("prove", KEY, WITNESS, *outputs, "--r1cs", other)


@pytest.mark.parametrize("key", [KEY, BLS_CHAIN / "circuit.zkey"], ids=["bellman", "zkey"])
def test_a_bad_witness_is_reported_by_its_first_broken_constraint(backend, key):
    r1cs = key.with_name("circuit.r1cs")
    values = circuits.wtns_values(key.with_name("witness.wtns"))
    values[len(values) // 2] += 1
    values[-1] += 1
    row = circuits.first_broken_row(BLS12_381, circuits.read_r1cs(r1cs)[1], values)
    with pytest.raises(prover.RejectedError) as caught:
        prover.ProvingKey.load(key, r1cs=r1cs, backend=backend).prove(values)
    assert re.search(rf"constraint {row}\b", caught.value.cause)


def test_an_assignment_that_does_not_fit_is_refused(backend):
    good = circuits.assignment(R1CS, circuits.wtns_values(WITNESS))
    key = prover.ProvingKey.load(KEY, backend=backend)
    for change in [
        {"a": good.a[32:]},
        {"a": good.a * 2, "b": good.b * 2},
        {"aux": good.aux[32:]},
        {"inputs": good.inputs[32:]},
        {"aux_in_a": good.aux_in_a[8:]},
        {"aux_in_b": bytes(len(good.aux_in_b))},
    ]:
        with pytest.raises(prover.BadInputError):
            key.prove(replace(good, **change))
    with pytest.raises(prover.RejectedError):
        key.prove(replace(good, a=good.a[32:64] + good.a[:32] + good.a[64:]))
    with pytest.raises(prover.BadInputError):
        prover.ProvingKey.load(BLS_CHAIN / "circuit.zkey", backend=backend).prove(good)

    spare_bits = -(len(good.aux) // 32) % 64
    assert spare_bits
    padded = good.aux_in_a[:-1] + bytes([good.aux_in_a[-1] | 0x80])
    assert key.verify(key.prove(replace(good, c=None, aux_in_a=padded)))


def test_each_assignment_is_proved_with_its_own_maps(backend):
    """A key remembers the first maps that it is given, right or wrong."""
    values = circuits.wtns_values(WITNESS)
    good = circuits.assignment(R1CS, values)
    bits = int.from_bytes(good.aux_in_b, "little")
    moved = bits ^ (bits & -bits) ^ (~bits & bits + 1)  # The lowest 1 and 0 change places.
    wrong = replace(good, aux_in_b=moved.to_bytes(len(good.aux_in_b), "little"))
    for order in ([good, wrong, good], [wrong, good, wrong]):
        key = prover.ProvingKey.load(KEY, backend=backend)
        for assignment in order:
            if assignment is good:
                assert key.verify(key.prove(assignment))
                continue
            with pytest.raises(prover.RejectedError):
                key.prove(assignment)


def test_setup_writes_bellmans_layout(backend, tmp_path):
    path = tmp_path / "k.params"
    cli("setup", path, "--r1cs", R1CS, "--backend", backend)
    assert path.stat().st_size == KEY.stat().st_size
    key = prover.ProvingKey.load(path, backend=backend)
    assert key.verify(key.prove(circuits.assignment(R1CS, circuits.wtns_values(WITNESS))))


@pytest.mark.parametrize("bit", [0x80, 0x40, 0x20, 0x01])
@pytest.mark.parametrize("at", [0, 48, 144])
def test_a_changed_flag_or_coordinate_never_verifies(at, bit):
    data = bytearray((CUBECHAIN / "proof.bin").read_bytes())
    data[at] ^= bit
    with pytest.raises(prover.RejectedError):
        key = prover.VerifyingKey.load(CUBECHAIN / "circuit.vk")
        key.check(prover.Proof.from_bytes(data), read_json(CUBECHAIN / "public.json"))


@only_with_extra("public/zebra")
def test_zcash_mainnet_proofs_verify_against_their_own_inputs_only():
    key = prover.VerifyingKey.load(EXTRA / "public/wagyu-zcash-parameters/sapling-output.params")
    stems = [f"{EXTRA}/public/zebra/derived/sapling-output-{n}" for n in range(7)]
    proofs = [prover.Proof.load(f"{stem}.proof.bin", f"{stem}.public.json") for stem in stems]
    verdicts = [[key.verify(proof, other.public) for other in proofs] for proof in proofs]
    assert verdicts == [[row == column for column in range(7)] for row in range(7)]
    assert prover.VerifyingKey.load(EXTRA / "public/zebra/sprout-groth16.vk").public_count == 9


@only_with_extra("public/rust-fil-proofs")
def test_a_filecoin_seal_decompresses_and_compresses_again(tmp_path):
    seal = EXTRA / "public/rust-fil-proofs/seal-32GiB-10-partitions.proof.bin"
    (tmp_path / "none.json").write_text("[]")
    proofs = prover.Proof.load_all(seal, tmp_path / "none.json")
    assert len(proofs) == 10
    assert b"".join(proof.to_bytes() for proof in proofs) == seal.read_bytes()
