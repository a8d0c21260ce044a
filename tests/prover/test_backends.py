"""For the same blinding, CUDA gives the CPU's bytes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import prover
from tests.prover import circuits
from tests.prover.support import (
    BELLMAN_KEYS,
    BLINDING,
    CHAIN,
    ZKEYS,
    cli_json,
    for_each,
    refusal,
    resident_bytes,
)

pytestmark = pytest.mark.gpu


def same_proof(keys, witness):
    first, *others = (key.prove(witness, insecure_test_blinding=BLINDING) for key in keys)
    assert all(other == first for other in others)
    return first


def on_both(path, **options):
    """The CPU's key, and CUDA's with and without precomputed tables."""
    return [
        prover.ProvingKey.load(path, backend=backend, expected_proofs=proofs, **options)
        for backend, proofs in [("cpu", 1), ("cuda", 1), ("cuda", None)]
    ]


def synthetic(folder, name, *options):
    key, witness, r1cs = folder / name, folder / "w.wtns", folder / "c.r1cs"
    cli_json("setup", key, "--witness-out", witness, "--r1cs-out", r1cs, "--seed", 1, *options)
    return key, witness, r1cs


def test_auto_takes_the_gpu(outputs):
    result = cli_json("prove", CHAIN / "circuit.zkey", CHAIN / "witness.wtns", *outputs)
    assert result["backend"] == "cuda"
    assert len(prover.ProvingKey.load_all(CHAIN / "circuit.zkey")) == len(prover.info()["devices"])


@for_each(ZKEYS + BELLMAN_KEYS)
def test_every_fixture(case):
    keys = [case.load(backend="cpu"), case.load(backend="cuda", expected_proofs=1)]
    keys.append(case.load(backend="cuda"))
    assert [key.backend for key in keys] == ["cpu", "cuda", "cuda"]
    assert keys[0].verify(same_proof(keys, case.witness))


@pytest.mark.parametrize("constraints", [2, 6, 7, 300, 5000])
def test_degenerate_witnesses_on_equal_opposite_and_infinite_points(squares, curve, constraints):
    made, draw = squares(curve, constraints), random.Random(constraints)
    keys = on_both(made.path)
    fixed = draw.randrange(curve.r)
    for choices in ([0], [1], [fixed], [curve.r - 1], [0, 1], [0, 1, 2, fixed, curve.r - fixed]):
        same_proof(keys, made.circuit.witness(lambda choices=choices: draw.choice(choices)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k.zkey", ["--size", 17]),
        ("k.zkey", ["--constraints", 70_001, "--curve", "bls12-381", "--dense-share", 0.1]),
        ("k.params", ["--size", 17, "--shape", "porep"]),
    ],
)
def test_larger_circuits_resident_and_streamed(tmp_path, name, options):
    path, witness, r1cs = synthetic(tmp_path, name, *options)
    bellman = name.endswith(".params")
    extra = {"r1cs": r1cs} if bellman else {}
    keys = on_both(path, **extra)
    budget = keys[1].info()["device_bytes"]
    while not keys[-1].info()["streamed"]:
        budget = budget * 9 // 10
        keys[3:] = [prover.ProvingKey.load(path, backend="cuda", device_memory=budget, **extra)]
        assert keys[-1].info()["device_bytes"] <= budget
    proof = same_proof(keys, witness)
    assert same_proof(keys[1:], witness) == proof
    if bellman:
        assignment = circuits.assignment(r1cs, circuits.wtns_values(witness))
        assert same_proof(keys, assignment) == proof


@pytest.mark.parametrize("name", ["k.zkey", "k.params"])
def test_setup_writes_the_same_key(tmp_path, name):
    written = []
    for backend in ("cpu", "cuda"):
        (tmp_path / backend).mkdir()
        paths = synthetic(tmp_path / backend, name, "--constraints", 3000, "--backend", backend)
        written.append([path.read_bytes() for path in paths])
    assert written[0] == written[1]


def test_too_little_device_memory_is_refused_before_work(outputs):
    arguments = (CHAIN / "circuit.zkey", CHAIN / "witness.wtns", *outputs)
    assert "memory" in refusal("prove", *arguments, "--device-memory", "4K", status=1)
    assert not any(path.exists() for path in outputs)


def test_a_missing_gpu_is_refused():
    with pytest.raises(prover.UnavailableError):
        prover.ProvingKey.load(CHAIN / "circuit.zkey", backend="cuda", device=99)


def test_200_proofs_in_a_row_with_flat_memory(tmp_path):
    cupy = pytest.importorskip("cupy")
    path, witness, _ = synthetic(tmp_path, "k.zkey", "--size", 16)
    key = prover.ProvingKey.load(path, backend="cuda")
    expected = same_proof([key] * 5, witness)
    device_free, host = cupy.cuda.runtime.memGetInfo()[0], resident_bytes()
    assert same_proof([key] * 200, witness) == expected
    assert cupy.cuda.runtime.memGetInfo()[0] >= device_free
    assert resident_bytes() - host < 16 << 20


def test_threads_on_several_keys_at_once():
    def prove(case, backend):
        return same_proof([case.load(backend=backend, expected_proofs=5)] * 5, case.witness)

    cases = ZKEYS + BELLMAN_KEYS
    with ThreadPoolExecutor(8) as threads:
        proofs = list(threads.map(prove, cases, ["cuda"] * len(cases)))
    assert proofs == [prove(case, "cpu") for case in cases]
