"""Files as people save them give the clean file's result; wrong ones get a cause."""

import array
import gzip
import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest

import prover
from tests.prover import circuits
from tests.prover.circuits import edited
from tests.prover.reference import BLS12_381, BN254, pack
from tests.prover.support import (
    BLINDING,
    BLS_CHAIN,
    CHAIN,
    CUBECHAIN,
    EXTRA,
    FIXTURES,
    MULTIPLY,
    cli,
    cli_json,
    only_with_extra,
    read_json,
    refusal,
)

KEY, WITNESS, R1CS = (MULTIPLY / name for name in ("circuit.zkey", "witness.wtns", "circuit.r1cs"))
VK, PROOF, PUBLIC = (MULTIPLY / f"{name}.json" for name in ("verification_key", "proof", "public"))
VALUES = [1, 33, 3, 11]


def respelled(spell):
    return lambda text: re.sub(r'"(\d+)"', lambda match: spell(int(match[1])), text).encode()


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: f"\n{text}\n".replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "bare numbers": respelled(str),
    "hex": respelled(lambda value: f'"0x{value:064X}"'),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_json_however_it_was_saved(save, file):
    vk, proof, public = (
        file(save((CHAIN / each.name).read_text()), each.name) for each in (VK, PROOF, PUBLIC)
    )
    loaded = prover.Proof.load(proof, public)
    assert loaded == prover.Proof.load(CHAIN / PROOF.name, CHAIN / PUBLIC.name)
    assert prover.VerifyingKey.load(vk).verify(loaded)
    witness = file(save(json.dumps([str(value) for value in VALUES], indent=1)))
    assert prover.ProvingKey.load(KEY).prove(witness).public == (33,)


def test_every_form_of_witness_gives_the_same_proof(backend):
    limbs = np.frombuffer(pack(VALUES), np.uint64)
    forms = [
        *(str(WITNESS), WITNESS.read_bytes(), bytearray(WITNESS.read_bytes())),
        *(np.fromfile(WITNESS, np.uint8), json.dumps(VALUES).encode(), pack(VALUES)),
        *(VALUES, ("1", "0x21", " 3 ", 11), iter(VALUES), array.array("I", VALUES)),
        *(limbs, limbs.reshape(4, 4), limbs.view("V32"), np.asfortranarray(limbs.reshape(4, 4))),
        *(np.array(VALUES), np.array(VALUES, np.uint8), np.array(VALUES, object)),
    ]
    key = prover.ProvingKey.load(KEY, backend=backend)
    expected = key.prove(WITNESS, insecure_test_blinding=BLINDING)
    assert expected.public == (33,)
    for form in forms:
        assert key.prove(form, insecure_test_blinding=BLINDING) == expected


def test_rapidsnarks_proof_names_no_curve(file):
    document = {name: value for name, value in read_json(PROOF).items() if name != "curve"}
    cli("verify", VK, PUBLIC, file(document))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("prove", WITNESS, KEY), "witness"),
        (("prove", KEY, KEY), "proving key"),
        (("prove", KEY, R1CS), "r1cs|constraint"),
        (("prove", VK, WITNESS), "a verification key in JSON, not a proving key"),
        (("prove", CUBECHAIN / "circuit.vk", WITNESS), "verif"),
        (("prove", KEY, MULTIPLY / "input.json"), "--generator"),
        (("prove", KEY, PROOF), "a proof, not a witness"),
        (("prove", KEY, MULTIPLY / "absent.wtns"), "No such file"),
        (("prove", MULTIPLY, WITNESS), "directory"),
        (("verify", VK, PROOF, PUBLIC), "a list of values, not a proof"),
        (("verify", PROOF, PUBLIC, VK), "a proof, not a verification key"),
        (("verify", VK, PUBLIC, KEY), "a proving key, not a proof"),
        (("verify", VK, WITNESS, PROOF), "a witness, not the public values"),
        (("verify", BLS_CHAIN / VK.name, PUBLIC, PROOF), "on bn254 and the key is on bls12-381"),
        (("verify", VK, CHAIN / PUBLIC.name, PROOF), r"\b2\b.*\b1\b|\b1\b.*\b2\b"),
        (("calldata", PROOF, PUBLIC), "a list of values, not a proof"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_the_wrong_file_is_named_for_what_it_is(arguments, cause, outputs):
    error = refusal(*arguments, *(outputs if arguments[0] == "prove" else ()))
    assert re.search(cause, error.partition("cause:")[2]), error


def readers():
    return [
        prover.ProvingKey.load,
        prover.VerifyingKey.load,
        prover.check_key,
        prover.ProvingKey.load(KEY).prove,
        lambda path: prover.ProvingKey.load(KEY, r1cs=path),
        lambda path: prover.Proof.load(path, PUBLIC),
        lambda path: prover.Proof.load(PROOF, path),
    ]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
        (b"", "empty"),
        (b"<!DOCTYPE html><html>Not Found</html>", ""),
        (PROOF.read_bytes()[:300], ""),
        (b'["]",' * 100_000, "JSON"),
        (b'["' + b"9" * 100_000 + b'"]', ""),
        (b"\xff" * 1000, ""),
        (gzip.compress(PROOF.read_bytes()), "compressed"),
    ],
    ids=["lfs", "empty", "web page", "cut off", "deep", "long number", "noise", "gzip"],
)
def test_every_reader_refuses(contents, cause, file):
    for read in readers():
        with pytest.raises(prover.BadInputError) as caught:
            read(file(contents))
        assert cause in caught.value.cause and caught.value.subject.endswith("file")


@pytest.mark.parametrize("value", ["1.5", "3.3e1", "-33", '"3 3"', '""', "true", "null", "NaN"])
def test_a_number_that_is_no_field_element_is_never_guessed_at(value, file):
    with pytest.raises(prover.BadInputError, match="value 0 is not a field element"):
        prover.Proof.load(PROOF, file(f"[{value}]".encode()))


def test_text_that_is_not_quite_json_gets_the_place(file):
    for read in (prover.VerifyingKey.load, lambda path: prover.Proof.load(path, PUBLIC)):
        with pytest.raises(prover.BadInputError, match=r"not valid JSON.*line 1, column 1"):
            read(file(b"// saved today\n" + PROOF.read_bytes()))
        with pytest.raises(prover.BadInputError, match="more than 64 deep"):
            read(file(b'["]",' * 65 + b"0" + b"]" * 65))


@pytest.mark.parametrize(
    ("text", "slip"),
    [
        ('["33",\n]', "trailing comma"),
        ('["33"] // saved today', "a comment"),
        ('```json\n["33"]\n```', "a Markdown fence"),
        ("['33']", "a single quote"),
        ("[\u201c33\u201d]", "a curly quote"),
        ("[33n]", "BigInt"),
    ],
)
def test_a_slip_in_json_is_named(text, slip, file):
    with pytest.raises(prover.BadInputError, match=slip):
        prover.Proof.load(PROOF, file(text.encode()))


def test_other_tools_files_are_named(file):
    on_bn254 = (1).to_bytes(32) + (2).to_bytes(32) + bytes(1000)
    for contents, cause in [(on_bn254, "bellman key on bn254"), (b"\0asm\1\0\0\0", "wasm")]:
        with pytest.raises(prover.BadInputError, match=cause):
            prover.ProvingKey.load(file(contents))


def test_plonk(file, outputs):
    key = file(edited(KEY, 1, 0, struct.pack("<I", 2)))
    assert "PLONK" in refusal("prove", key, WITNESS, *outputs)
    assert "plonk" in refusal("verify", file({"protocol": "plonk"}), PUBLIC, PROOF)


@only_with_extra("public/snarkjs/plonk")
def test_a_real_plonk_key(outputs):
    folder = EXTRA / "public/snarkjs/plonk"
    assert "PLONK" in refusal("prove", folder / "circuit.zkey", folder / "witness.wtns", *outputs)


def test_a_witness_that_does_not_fit_is_refused_with_both_values(backend):
    key = prover.ProvingKey.load(KEY, backend=backend)
    for witness, words in [
        (circuits.wtns(BN254, VALUES[:3]), {"3", "4"}),
        (circuits.wtns(BN254, [*VALUES, 0]), {"5", "4"}),
        ([*VALUES, 0], {"5", "4"}),
        (circuits.wtns(BLS12_381, VALUES), {"bls12-381", "bn254"}),
        ([1, 33, 3, 11 + BN254.r], {"3"}),
        ([1, 33, 3 + 2**256, 11], {"2"}),
    ]:
        with pytest.raises(prover.BadInputError) as caught:
            key.prove(witness)
        assert words <= set(re.findall(r"[\w-]+", caught.value.cause)), caught.value
    for constant in (0, 2):
        with pytest.raises((prover.BadInputError, prover.RejectedError)):
            key.prove([constant, *VALUES[1:]])
    assert key.verify(key.prove(VALUES))


@pytest.mark.parametrize("extra", [1, 2**256, 2**384], ids=["modulus", "2^256", "2^384"])
def test_a_value_plus_its_modulus_is_rejected(curve, extra):
    folder = CHAIN if curve is BN254 else BLS_CHAIN
    key = prover.VerifyingKey.load(folder / VK.name)
    proof = prover.Proof.load(folder / PROOF.name, folder / PUBLIC.name)
    q, r = (curve.q, curve.r) if extra == 1 else (extra, extra)
    (ax, ay), (bx, by) = proof.a, proof.b
    assert key.verify(proof)
    assert not key.verify(proof, [proof.public[0] + r, proof.public[1]])
    assert not key.verify(replace(proof, a=(ax + q, ay)))
    assert not key.verify(replace(proof, a=(ax, ay + q)))
    assert not key.verify(replace(proof, b=(bx, (by[0], by[1] + q))))


def test_proof_points_outside_their_groups_are_rejected_with_the_cause(curve):
    folder = CHAIN if curve is BN254 else BLS_CHAIN
    key = prover.VerifyingKey.load(folder / VK.name)
    proof = prover.Proof.load(folder / PROOF.name, folder / PUBLIC.name)
    changes = [
        ({"a": (proof.a[0], proof.a[1] + 1)}, "curve"),
        ({"c": (0, 0)}, "curve"),
        ({"b": ((0, 0), (0, 0))}, "curve"),
        ({"b": curve.outside_subgroup(2)}, "subgroup"),
        ({"a": None, "b": None, "c": None}, ""),
        *([({"c": curve.outside_subgroup(1)}, "subgroup")] if curve is BLS12_381 else []),
    ]
    for change, cause in changes:
        with pytest.raises(prover.RejectedError) as caught:
            key.check(replace(proof, **change))
        assert cause in caught.value.cause
    with pytest.raises(prover.RejectedError, match="not an affine point"):
        prover.Proof.from_json({**proof.to_json(), "pi_a": [*proof.a, 2]})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vk_alpha_1": ["1", "3", "1"]}, "curve"),
        ({"vk_beta_2": BN254.outside_subgroup(2)}, "subgroup"),
        ({"vk_delta_2": [["0", "0"], ["1", "0"], ["0", "0"]]}, "infinity"),
        ({"vk_gamma_2": ["1", "2", "1"]}, "not a point of G2"),
        ({"nPublic": 2}, "nPublic is 2"),
        ({"IC": []}, "IC"),
        ({"curve": "secp256k1"}, "secp256k1"),
    ],
)
def test_a_broken_verification_key_is_bad_input(change, cause, file):
    with pytest.raises(prover.BadInputError) as caught:
        prover.VerifyingKey.load(file({**read_json(VK), **change}))
    assert cause in caught.value.cause


# In a BN254 zkey's header, after the primes, the counts, alpha1, beta1 and beta2.
GAMMA_2, DELTA_1, DELTA_2 = 340, 468, 532


def test_delta_at_infinity_is_refused_and_delta_equal_to_gamma_warned_of(file, outputs):
    for at, size in [(DELTA_1, 64), (DELTA_2, 128)]:
        with pytest.raises(prover.BadInputError, match="infinity"):
            prover.ProvingKey.load(file(edited(KEY, 2, at, bytes(size))))
    assert prover.ProvingKey.load(KEY).info()["warnings"] == []
    gamma = circuits.sections(KEY.read_bytes())[2][GAMMA_2:DELTA_1]
    key = file(edited(KEY, 2, DELTA_2, gamma))
    assert re.search("warning: .*gamma", cli("check-key", key).stderr)
    files = (MULTIPLY / "public.json", MULTIPLY / "proof.json")
    assert re.search("warning: .*gamma", cli("verify", key, *files, status=1).stderr)
    assert "warning" not in cli("verify", KEY, *files).stderr
    assert "gamma" in prover.ProvingKey.load(key).info()["warnings"][0]


def test_check_key_finds_one_bad_point_in_any_section(backend, file):
    key = FIXTURES / "bls12381-nopublic" / "circuit.zkey"
    for good in (key, CUBECHAIN / "circuit.params"):
        assert cli_json("check-key", good, "--backend", backend)["points"] > 10
    for section, group in [(5, 1), (6, 1), (7, 2), (8, 1), (9, 1)]:
        point = BLS12_381.outside_subgroup(group)
        flat = point if group == 1 else point[0] + point[1]
        montgomery = pack([(value << 384) % BLS12_381.q for value in flat], 48)
        for data, cause in [(montgomery, "subgroup"), (b"\1" * len(montgomery), "curve")]:
            with pytest.raises(prover.RejectedError, match=cause):
                prover.check_key(file(edited(key, section, len(data), data)), backend=backend)
    refusal("check-key", file(edited(key, 9, 0, b"\xff" * 96)), status=1)


@pytest.mark.parametrize("section", [5, 7, 8, 9])
def test_a_wrong_result_never_becomes_a_file(backend, section, file, outputs):
    size = 128 if section == 7 else 64
    key = file(edited(CHAIN / KEY.name, section, 0, bytes(100 * size)))
    refusal("prove", key, CHAIN / WITNESS.name, *outputs, "--backend", backend, status=1)
    assert not outputs[0].exists()


def test_a_file_cut_off_anywhere_is_refused(file):
    loaded = prover.ProvingKey.load(KEY)
    params = FIXTURES / "bellman-multiply" / "circuit.params"
    for path, read in [
        (KEY, prover.ProvingKey.load),
        (params, prover.ProvingKey.load),
        (WITNESS, loaded.prove),
        (R1CS, lambda path: prover.ProvingKey.load(KEY, r1cs=path)),
    ]:
        data = path.read_bytes()
        for size in range(1, len(data), 7):
            with pytest.raises(prover.BadInputError):
                read(file(data[:size], f"{size}{path.suffix}"))


def test_a_missing_section_is_named(file):
    parts = circuits.sections(KEY.read_bytes())
    for section in range(1, 10):
        rest = {other: part for other, part in parts.items() if other != section}
        with pytest.raises(prover.BadInputError, match=rf"section {section}\b"):
            prover.ProvingKey.load(file(circuits.container(b"zkey", rest)))
