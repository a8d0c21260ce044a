"""Our matrices and wires against stock synthesis, and what is said of a bad vanilla proof."""

import base64
import ctypes
import hashlib
import json
import random
from dataclasses import replace

import numpy as np
import pytest

import prover
from prover import _abi, _native
from prover._filecoin import reference
from prover._filecoin.jobs import Job
from tests.prover.reference import BLS12_381

pytestmark = pytest.mark.slow

MIB, GIB = 1 << 20, 1 << 30
ONE = np.frombuffer((2**256 % BLS12_381.r).to_bytes(32, "little"), np.uint8)


def memory(pointer, count, dtype=np.uint8):
    address, size = ctypes.cast(pointer, ctypes.c_void_p).value, count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype)


def unpacked(data, count):
    return np.unpackbits(data.view(np.uint8), count=count, bitorder="little")


def runs_of(packed):
    return ctypes.cast(packed.runs, ctypes.POINTER(_abi.WireRun))[: packed.run_count]


def wires_digest(packed):
    digest = hashlib.sha256(memory(packed.inputs, 32 * packed.input_count))
    for run in runs_of(packed):
        wires = values = memory(run.values, 32 * run.value_count).reshape(-1, 32)
        if run.bits:
            wires = np.outer(unpacked(memory(run.bits, (run.count + 7) // 8), run.count), ONE)
            wires[memory(run.positions, run.value_count, np.uint32)] = values
        digest.update(wires)
    return digest.hexdigest()


def read(case):
    job = Job(reference.read_case(case))
    assert job.production_vk_digest, "Filecoin's list of parameter files lacks this name"
    return job


def assert_equals_stock(case, partition=0):
    stock = json.loads(reference.run(case.parent, "synthesize", case, partition).stdout)
    job = read(case)
    witness = job.witness(partition)
    packed = witness.view(_abi.PackedWitness)
    ours = {"inputs": packed.input_count, "aux": sum(run.count for run in runs_of(packed))}
    ours |= {"wires": wires_digest(packed), "rows": stock["rows"]}
    assert ours.items() <= stock.items()

    # A row too many or too few shows in the spare one, or in the digests.
    wires = ours["inputs"] + ours["aux"]
    a, b = np.zeros((2, stock["rows"] + 1, 32), np.uint8)
    in_a, in_b = np.zeros((2, (wires + 63) // 64), np.uint64)
    outputs = (each.ctypes.data for each in (a, b, in_a, in_b))
    _native.call("circuit_evaluate", job.circuit(), packed, *outputs)
    assert not a[-1].any()
    arrays = {"a": a[:-1], "b": b[:-1]}
    arrays |= {"wires_in_a": unpacked(in_a, wires), "wires_in_b": unpacked(in_b, wires)}
    assert ours | {name: hashlib.sha256(x).hexdigest() for name, x in arrays.items()} == stock


@pytest.mark.parametrize(
    "name",
    ["porep", "snap-deals", "winning-post", "window-post-0", "window-post-1", "old-window-post-1"],
)
def test_a_sealed_sector(sealed, name):
    assert_equals_stock(sealed(name))


@pytest.mark.parametrize(
    ("kind", "size", "partition"),
    [
        # The trees of two and three tiers.
        ("winning-post", 32 * GIB, 0),
        ("winning-post", 64 * GIB, 0),
        # Each takes minutes, and up to 20 GiB.
        pytest.param("snap-deals", 8 * MIB, 3, marks=pytest.mark.long),
        pytest.param("porep", 32 * GIB, 7, marks=pytest.mark.long),
        pytest.param("snap-deals", 32 * GIB, 11, marks=pytest.mark.long),
    ],
)
def test_a_sparse_sector(sparse, kind, size, partition):
    assert_equals_stock(sparse(kind, size), partition)


def assert_satisfied(case, partition=0):
    job = read(case)
    witness = job.witness(partition)
    packed = witness.view(_abi.PackedWitness)
    inputs, aux = packed.input_count, sum(run.count for run in runs_of(packed))
    in_a, in_b = bitmaps = np.zeros((2, (inputs + aux + 63) // 64), np.uint64)
    outputs = None, None, in_a.ctypes.data, in_b.ctypes.data
    _native.call("circuit_evaluate", job.circuit(), packed, *outputs)
    return inputs, aux, *(np.count_nonzero(unpacked(x, inputs + aux)[inputs:]) for x in bitmaps)


def test_a_32_gib_porep_satisfies_the_stock_matrices_and_has_the_production_keys_counts(sparse):
    """Inputs, auxiliaries, and those of them in A and in B, as cuzk's notes give them."""
    counts = assert_satisfied(sparse("porep", 32 * GIB), 9)
    assert counts == (328, 130_169_893, 129_753_292, 33_112_281)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "size", "inputs"),
    [
        ("window-post", 32 * GIB, 25_840),
        ("window-post", 64 * GIB, 25_301),
        ("porep", 64 * GIB, 328),
    ],
)
def test_the_other_large_circuits_are_satisfied(sparse, kind, size, inputs):
    assert assert_satisfied(sparse(kind, size))[0] == inputs


def test_an_update_of_several_partitions_and_digests_satisfies_the_stock_matrices(sparse):
    assert assert_satisfied(sparse("snap-deals", 8 * MIB), 3)[0] == 5


def test_synthetic_porep_has_its_own_challenges(sealed):
    assert assert_satisfied(sealed("synthetic-porep"))[0] == 4 + 2 * 18


def synthesize(request):
    job = Job(request)
    return [job.witness(partition) for partition in range(job.partitions)]


def edited_c1(request, edit):
    envelope = json.loads(request.vanilla_proofs[0])
    c1 = json.loads(base64.b64decode(envelope["Phase1Out"]))
    [[challenges]] = c1["vanilla_proofs"].values()
    edit(c1, challenges)
    return replace(request, vanilla_proofs=[json.dumps(c1).encode()])


def path_of(proof):
    return proof["data"]["Single"]["path"]["path"]


def parent(challenges):
    return challenges[1]["replica_column_proofs"]["exp_parents"][2]


def flip(node):
    node[0] ^= 1


@pytest.mark.parametrize(
    ("edit", "error", "cause"),
    [
        (lambda c1, _: flip(c1["comm_r"]), "Rejected", "do not hash to comm_r"),
        (lambda c1, _: flip(c1["comm_d"]), "Rejected", "does not lead to comm_d"),
        (lambda c1, _: flip(c1["seed"]), "Rejected", "it opens node"),
        (
            lambda _, proofs: flip(parent(proofs)["column"]["rows"][1]),
            "Rejected",
            "partition 0, challenge 1: the column of parent 8",
        ),
        (
            lambda _, proofs: flip(path_of(proofs[1]["comm_r_last_proof"])[0]["hashes"][3]),
            "Rejected",
            "challenge 1: the encoded node",
        ),
        (lambda _, proofs: proofs.pop(), "BadInput", "1 challenges, and needs 2"),
        (lambda _, proofs: parent(proofs)["column"]["rows"].pop(), "BadInput", "1 layers"),
        (lambda _, proofs: path_of(proofs[0]["comm_d_proofs"]).pop(), "BadInput", "5 levels"),
        (
            lambda _, proofs: path_of(proofs[0]["comm_d_proofs"])[0].update(index=2),
            "BadInput",
            "index 2",
        ),
        (lambda c1, _: c1.update(comm_r=[255] * 32), "BadInput", "out of range"),
        (lambda c1, _: c1.pop("seed"), "BadInput", "missing field `seed`"),
        (
            lambda c1, _: c1.update(registered_proof="StackedDrg32GiBV1_1"),
            "BadInput",
            "1 partitions, and needs 10",
        ),
        (
            lambda c1, _: c1.update(registered_proof="StackedDrg2KiBV1_2_Feat_NonInteractivePoRep"),
            "BadInput",
            "non-interactive",
        ),
    ],
)
def test_a_bad_c1_output_is_told_by_its_cause(sealed, edit, error, cause):
    with pytest.raises(getattr(prover, f"{error}Error"), match=cause):
        synthesize(edited_c1(reference.read_case(sealed("porep")), edit))


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("porep", {"miner_id": 1001}, "not sealed as sector 1 of miner 1001"),
        ("porep", {"miner_id": 2**64 - 1}, "not sealed as sector 1"),
        ("porep", {"kind": 9}, "9 is no kind"),
        ("snap-deals", {"comm_r_old": bytes(32)}, "does not hash to comm_r_old"),
        ("snap-deals", {"comm_d_new": bytes(32)}, "does not lead to comm_d_new"),
        ("snap-deals", {"comm_r_new": bytes(41)}, "comm_r_new has 41 bytes"),
        ("snap-deals", {"registered_proof": 3}, "1 partitions, and needs 16"),
        ("snap-deals", {"registered_proof": 2**32}, "no such proof type"),
        ("winning-post", {"randomness": bytes(32)}, "sector 1, challenge 0: it opens node"),
        ("winning-post", {"randomness": b"\xff" * 32}, "randomness is not below"),
        ("winning-post", {"registered_proof": 10}, "not a WinningPoSt type"),
        ("window-post-0", {"vanilla_proofs": []}, "0 sectors"),
        ("window-post-0", {"vanilla_proofs": [b""] * 3}, "3 sectors"),
        ("window-post-0", {"registered_proof": 13}, "2 levels in a path, and needs 10"),
        ("old-window-post-1", {"partition_index": 0}, "it opens node"),
        ("old-window-post-1", {"partition_index": 2**32 - 1}, "it opens node"),
    ],
)
def test_a_request_that_does_not_fit_its_vanilla_proof(sealed, name, change, cause):
    with pytest.raises((prover.BadInputError, prover.RejectedError), match=cause):
        synthesize(replace(reference.read_case(sealed(name)), **change))


@pytest.mark.parametrize("name", ["porep", "snap-deals", "window-post-1"])
def test_damage_is_refused_or_lies_in_what_no_circuit_reads(sealed, name):
    good, draw = reference.read_case(sealed(name)), random.Random(name)
    if name == "porep":
        good = edited_c1(good, lambda *_: None)
    circuit, refused, passed = Job(good).circuit(), 0, {}
    for _ in range(150):
        data = bytearray(good.vanilla_proofs[0])
        at = draw.randrange(len(data))
        bit = bytes([data[at] ^ 1 << draw.randrange(4)])
        data[at : at + draw.choice([1, 1, 1, 8, len(data)])] = draw.choice([bit, bit, b"\xff" * 8])
        try:
            [witness] = synthesize(replace(good, vanilla_proofs=[bytes(data)]))
        except (prover.BadInputError, prover.RejectedError):
            refused += 1
        else:
            packed = witness.view(_abi.PackedWitness)
            passed[memory(packed.inputs, 32 * packed.input_count).tobytes()] = witness
            if len(passed) > 1 or not draw.randrange(8):
                _native.call("circuit_evaluate", circuit, packed, None, None, None, None)
    assert refused > 100
    assert len(passed) <= 1  # All that pass have one statement.
