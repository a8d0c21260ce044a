"""Proofs verify however they are blinded, so only their points can show that they hide.

With A0 = alpha + sum(A) and B0 = beta + sum(B) + s * delta, a proof has A = A0 / t and B = B0 * t.
Without t, A is fixed by the witness. Without s, e(A, B) is, and so then is C.
"""

import random
from dataclasses import replace

import pytest

import prover
from tests.prover.reference import BN254
from tests.prover.support import CUBECHAIN, MULTIPLY, ZKEYS, Case, for_each, product

BELLMAN = Case("bellman", CUBECHAIN / "circuit.params", CUBECHAIN / "witness.wtns")


def repeated_points(proofs):
    """Whoever guesses the witness can compute these, and so confirm the guess."""
    return {name for name in "abc" if len({getattr(each, name) for each in proofs}) < len(proofs)}


@for_each([BELLMAN, *(case for case in ZKEYS if case.name.endswith("-multiply"))])
def test_no_point_repeats_between_proofs_of_one_witness(case, backend):
    keys = [case.load(backend=backend, expected_proofs=1) for _ in range(2)]
    assert repeated_points([key.prove(case.witness) for key in keys * 2]) == set()


@pytest.mark.parametrize(
    ("drawn", "exposed"), [("st", set()), ("s", {"a"}), ("t", {"c"}), ("", {"a", "b", "c"})]
)
def test_that_check_notices_each_missing_term(drawn, exposed):
    key, draw = prover.ProvingKey.load(MULTIPLY / "circuit.zkey", backend="cpu"), random.Random(1)

    def weakly_blinded():
        s = draw.randrange(BN254.r) if "s" in drawn else 0
        t = draw.randrange(1, BN254.r) if "t" in drawn else 1
        proof = key.prove(product(3), insecure_test_blinding=(0, s))
        a, b = BN254.multiply(proof.a, pow(t, -1, BN254.r)), BN254.multiply(proof.b, t)
        return replace(proof, a=a, b=b)

    proofs = [weakly_blinded() for _ in range(3)]
    assert all(map(key.verify, proofs))
    assert repeated_points(proofs) == exposed
