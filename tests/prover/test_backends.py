"""For the same blinding, CUDA gives the CPU's bytes."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import prover
from tests.prover import circuits
from tests.prover.reference import BLS12_381, pack
from tests.prover.support import (
    BELLMAN_KEYS,
    BLINDING,
    CHAIN,
    ZKEYS,
    cli_json,
    for_each,
    refusal,
    resident_bytes,
    run,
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


def test_auto_takes_the_gpu_unless_the_cpu_is_done_before_it_starts(tmp_path, outputs):
    small = cli_json("prove", CHAIN / "circuit.zkey", CHAIN / "witness.wtns", *outputs)
    assert small["backend"] == "cpu" and "before CUDA would have started" in small["reason"]
    key, witness, _ = synthetic(tmp_path, "k.zkey", "--size", 19)
    assert cli_json("prove", key, witness, *outputs)["backend"] == "cuda"
    assert prover.ProvingKey.load(CHAIN / "circuit.zkey").backend == "cuda"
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


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k.zkey", []),
        ("k.params", ["--shape", "porep", "--dense-share", 0.9]),
        ("k.params", ["--shape", "porep", "--dense-share", 0.04]),
    ],
)
def test_a_large_witness_gives_one_proof_however_it_is_uploaded(tmp_path, name, options):
    """From 2^21 wires, a dense one is summed as it leaves pinned memory, and a file of bits is
    packed on the way."""
    path, witness, r1cs = synthetic(tmp_path, name, "--constraints", 2**21 + 77, *options)
    key = prover.ProvingKey.load(path, r1cs=r1cs, backend="cuda", expected_proofs=3)
    data = circuits.sections(witness.read_bytes())[2]
    pinned = prover.HostPool(1, len(data)).take()
    pinned[:] = data
    unsplit = key.prove(witness, insecure_test_blinding=(0, 5))
    assert key.prove(pinned, insecure_test_blinding=(0, 5)) == unsplit
    pinned[-32:] = b"\xff" * 32
    with pytest.raises(prover.BadInputError, match=f"value {len(data) // 32 - 1} is not below"):
        key.prove(pinned)


def test_many_small_proofs_side_by_side_are_each_the_cpus(squares, curve):
    made = squares(curve, 300)
    on_cpu, on_gpu = (
        prover.ProvingKey.load(made.path, r1cs=made.r1cs, backend=each) for each in ("cpu", "cuda")
    )
    assert on_gpu.info()["lanes"] > 8
    witnesses = [made.witness(seed) for seed in range(48)]
    witnesses[20][1] ^= 1

    def outcomes(key):
        def prove(witness):
            try:
                return key.prove(witness, insecure_test_blinding=(0, 5))
            except prover.RejectedError as error:
                return error.cause

        with ThreadPoolExecutor(24) as threads:
            return list(threads.map(prove, witnesses))

    assert outcomes(on_gpu) == outcomes(on_cpu)


def test_keys_make_way_for_each_other_and_come_back(tmp_path):
    cupy = pytest.importorskip("cupy")
    path, witness, _ = synthetic(tmp_path, "k.zkey", "--size", 19)
    with prover.ProvingKey.load(path, backend="cuda") as alone:
        ideal, expected = alone.info()["device_bytes"], same_proof([alone], witness)
    ballast = cupy.cuda.Memory(cupy.cuda.runtime.memGetInfo()[0] - ideal * 3 // 2)
    keys = [prover.ProvingKey.load(path, backend="cuda") for _ in range(3)]
    assert 0 in [key.info()["device_bytes"] for key in keys]
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda key: same_proof([key], witness), keys * 4)) == {expected}
    shares = [key.info()["device_bytes"] for key in keys]
    assert all(ideal / 4 < share < ideal * 3 / 4 for share in shares)
    del keys[1:]
    assert same_proof(keys, witness) == expected
    assert keys[0].info()["device_bytes"] == ideal
    del ballast


def test_a_real_fault_is_reported_as_a_lost_device():
    script = f"""
import pytest, prover
from prover import _native
path, witness = {str(CHAIN / "circuit.zkey")!r}, {str(CHAIN / "witness.wtns")!r}
key = prover.ProvingKey.load(path, backend="cuda")
with pytest.raises(prover.RejectedError):
    key.prove({str(CHAIN / "bad_witness.wtns")!r})
assert key.verify(key.prove(witness)) and not _native.device_lost()
with pytest.raises(prover.DeviceLostError, match="IllegalAddress"):
    _native.call("test_device_fault", 0)
assert _native.device_lost()
with pytest.raises(prover.DeviceLostError):
    key.prove(witness)
with pytest.raises(prover.DeviceLostError):
    prover.ProvingKey.load(path, backend="cuda")
assert key.verify(prover.ProvingKey.load(path, backend="cpu").prove(witness))
key.close()
"""
    run(sys.executable, "-c", script)


def test_check_key_finds_a_point_outside_the_subgroup_in_either_group(squares, curve, file):
    path, size = squares(curve, 300).path, curve.coordinate_bytes
    assert prover.check_key(path, backend="cuda")["backend"] == "cuda"
    outsiders = [(7, sum(curve.outside_subgroup(2), ()))]
    if curve is BLS12_381:
        outsiders += [(5, curve.outside_subgroup(1)), (8, (0, 2))]  # The last has order 3.
    for section, coordinates in outsiders:
        point = pack([(value << 8 * size) % curve.q for value in coordinates], size)
        damaged = file(circuits.edited(path, section, 777 * len(point), point))
        with pytest.raises(prover.RejectedError, match=r"point 777 .* subgroup"):
            prover.check_key(damaged, backend="cuda")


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
