"""Recorded circuits and packed witnesses, against rows that Python multiplies out."""

import ctypes
import itertools
import random

import pytest

import prover
from prover import _native
from tests.prover.recorded import AUX, Blocks, R, create, open_key, prove_packed
from tests.prover.reference import pack
from tests.prover.support import BLINDING, CUBECHAIN

SHAPES = [(3, 0), (3, 1), (70, 5), (127, 2)]


def assignment(blocks, values):
    """What bellperson's synthesis would hand over."""
    rows = blocks.rows() + [({wire: 1}, {}, {}) for wire in range(blocks.inputs)]

    def montgomery(scalars):
        return pack((scalar << 256) % R for scalar in scalars)

    def evaluated(matrix):
        return montgomery(sum(k * values[w] for w, k in row[matrix].items()) for row in rows)

    def bitmap(matrix, start, end):
        used = {w for row in rows for w, k in row[matrix].items() if k and start <= w < end}
        return pack([sum(1 << w - start for w in used)], (end - start + 63) // 64 * 8)

    inputs, wires = blocks.inputs, blocks.wires
    whole = bitmap(0, 0, wires), bitmap(1, 0, wires)
    return whole, prover.Assignment(
        a=evaluated(0),
        b=evaluated(1),
        inputs=montgomery(values[:inputs]),
        aux=montgomery(values[inputs:]),
        aux_in_a=bitmap(0, inputs, wires),
        inputs_in_b=bitmap(1, 0, inputs),
        aux_in_b=bitmap(1, inputs, wires),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_and_densities_are_those_of_synthesis(shape):
    blocks = Blocks(*shape)
    values = blocks.witness(1)
    bitmaps, stock = assignment(blocks, values)
    expected = [stock.a, stock.b, *bitmaps]
    found = [ctypes.create_string_buffer(len(each)) for each in expected]
    _native.call("circuit_evaluate", create(blocks.recording()), blocks.packed(values), *found)
    assert [each.raw for each in found] == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_every_form_of_a_witness_gives_the_assignments_proof(shape, backend, tmp_path):
    blocks, params, vk = Blocks(*shape), tmp_path / "k.params", tmp_path / "k.vk"
    circuit, values = create(blocks.recording()), blocks.witness(2)
    open_key(circuit, params_out=params, backend="cpu")
    keys = [
        open_key(circuit, vk_out=vk, backend=backend),
        open_key(circuit, params, backend=backend),
    ]
    del circuit
    assert params.read_bytes().startswith(vk.read_bytes())
    stock = assignment(blocks, values)[1]
    plain_key = prover.ProvingKey.load(params, backend="cpu")
    expected = plain_key.prove(stock, insecure_test_blinding=BLINDING)
    assert prover.VerifyingKey.load(vk).verify(expected, values[1 : blocks.inputs])

    aux = blocks.wires - blocks.inputs
    cuts = sorted([0, aux, *random.Random(3).choices(range(aux + 1), k=4)])
    uneven = [end - start for start, end in itertools.pairwise(cuts)]
    for key in keys:
        for witness in [
            blocks.packed(values),
            blocks.packed(values, [aux], montgomery=True, dense=[0]),
            blocks.packed(values, uneven, montgomery=True, dense=[1, 4]),
        ]:
            assert prove_packed(key, witness, BLINDING) == expected
        for witness in (stock, values):
            assert key.prove(witness, insecure_test_blinding=BLINDING) == expected
        assert key.verify(prove_packed(key, blocks.packed(values)))


def test_more_full_values_than_the_device_stages_at_once(backend):
    blocks = Blocks(1, 200)
    key, values = open_key(create(blocks.recording()), backend=backend), blocks.witness(4)
    for lengths in (None, [blocks.wires - blocks.inputs]):
        proof = prove_packed(key, blocks.packed(values, lengths))
        assert list(proof.public) == values[1 : blocks.inputs]


@pytest.mark.gpu
def test_a_test_key_under_any_budget_gives_the_same_proof_or_is_refused():
    blocks = Blocks(2000, 9)
    circuit, witness = create(blocks.recording()), blocks.packed(blocks.witness(5))
    key = open_key(circuit, backend="cuda", expected_proofs=1)
    expected, shares = prove_packed(key, witness, BLINDING), []
    budget = key.info()["device_bytes"]
    with pytest.raises(prover.OutOfMemoryError, match="needs at least"):
        while True:
            budget = budget * 7 // 8
            key = open_key(circuit, backend="cuda", device_memory=budget, expected_proofs=1)
            assert key.info()["device_bytes"] <= budget
            assert prove_packed(key, witness, BLINDING) == expected
            shares.append(key.info()["resident_share"])
    assert any(0.1 < share < 0.9 for share in shares) and shares[-1] < 0.2


def test_a_broken_row_is_named_with_its_wires(backend):
    blocks = Blocks(70, 5)
    key, values = open_key(create(blocks.recording()), backend=backend), blocks.witness(6)
    bit = blocks.inputs + 1 + 3 * 71 + 9
    long_row, short_row = list(values), list(values)
    long_row[5] += 1
    short_row[bit] = 2
    for witness, cause in [
        (long_row, f"constraint {4 * 71} "),
        (short_row, f"constraint {1 + 3 * 71 + 9} .* of blocks, which reads wires {bit}, "),
    ]:
        with pytest.raises(prover.RejectedError, match=cause):
            prove_packed(key, blocks.packed(witness))
    assert key.verify(prove_packed(key, blocks.packed(values)))


def test_a_malformed_witness_is_refused(backend):
    blocks = Blocks(70, 2)
    key, values = open_key(create(blocks.recording()), backend=backend), blocks.witness(7)
    positions = {
        name: ctypes.create_string_buffer(pack(numbers, 4))
        for name, numbers in {"past": [71], "twice": [3, 3]}.items()
    }
    for changes, cause in [
        ({"count": 72}, "144 auxiliaries"),
        ({"count": 2**64 - 1}, "auxiliaries"),
        ({"bits": None}, "neither bits"),
        ({"values": None}, "NULL values"),
        ({"positions": None}, "NULL positions"),
        ({"positions": ctypes.addressof(positions["past"])}, "ascend"),
        ({"positions": ctypes.addressof(positions["twice"]), "value_count": 2}, "ascend"),
    ]:
        witness = blocks.packed(values)
        for name, value in changes.items():
            setattr(witness.runs[2], name, value)
        with pytest.raises(prover.BadInputError, match=cause):
            prove_packed(key, witness)
    with pytest.raises(prover.BadInputError, match=f"value {blocks.wires - 1} is not below"):
        prove_packed(key, blocks.packed([*values[:-1], R]))
    with pytest.raises(prover.BadInputError, match="constant 1"):
        prove_packed(key, blocks.packed([0, *values[1:]]))


def test_a_malformed_recording_is_refused():
    def refused(cause, edit_rows=None, edit_struct=None):
        blocks = Blocks(3, 2)
        if edit_rows:
            edit_rows(blocks)
        recording = blocks.recording()
        if edit_struct:
            edit_struct(recording)
        with pytest.raises(prover.BadInputError, match=cause):
            create(recording)

    refused("header's matrix a has a wire", lambda c: c.header[0][0].append((AUX | 1, 1)))
    refused("row 1 of the block's matrix c has a wire", lambda c: c.block[1][2].append((3, 1)))
    refused("not below", lambda c: c.block[0][0].append((0, R)))
    refused("coefficient out of range", None, lambda r: setattr(r, "coefficient_count", 1))
    refused("2\\^31", None, lambda r: setattr(r, "repeats", 2**62))
    refused("constant", None, lambda r: setattr(r.header, "inputs", 0))
    refused("NULL", None, lambda r: setattr(r.block.b, "terms", None))
    with pytest.raises(prover.BadInputError, match="count of wires"):
        open_key(create(Blocks(3, 2).recording()), CUBECHAIN / "circuit.params", backend="cpu")


def test_any_changed_word_of_a_recording_is_refused_or_safe_to_evaluate():
    blocks, draw, outcomes = Blocks(5, 3), random.Random(8), set()
    witness = blocks.packed(blocks.witness(8))
    for _ in range(300):
        recording = blocks.recording()
        index = draw.randrange(len(recording.keep))
        words = (ctypes.c_uint32 * (len(recording.keep[index]) // 4)).from_buffer(
            recording.keep[index]
        )
        at = draw.randrange(len(words))
        is_starts = index % 2 == 0 and index != len(recording.keep) - 1
        # Only its caller knows how long an array of terms is.
        choices = range(words[-1] + 1) if is_starts else [0, 1, 2, 3, 9, AUX, AUX | 6, AUX | 7]
        words[at] = draw.choice(choices)
        try:
            _native.call("circuit_evaluate", create(recording), witness, *[None] * 4)
            outcomes.add(None)
        except prover.ProverError as error:
            outcomes.add(type(error))
    assert outcomes == {None, prover.BadInputError, prover.RejectedError}
