"""Field, curve and pairing results against py_ecc's, on edge values and seeded random ones."""

import itertools
import math
import operator
import random
import sys

import pytest

from tests.prover.reference import BN254, unpack
from tests.prover.support import NATIVE, ROOT, require, run

BN254_SEED = 0x44E992B44A6909F1
BLS12_381_SEED = -0xD201000000010000


@pytest.fixture(scope="module")
def probe_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "probe"
    flags = ["-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror"]
    includes = [f"-I{ROOT}/csrc", f"-I{ROOT}/csrc/include"]
    run(require("g++"), *flags, *includes, NATIVE / "arithmetic_probe.cpp", "-o", program)
    return program


@pytest.fixture
def ask(probe_program, curve):
    def answers(kind, questions):
        lines = [
            f"{curve.name} {kind} {operation} {' '.join(f'{n:x}' for n in operands)}\n"
            for operation, operands in questions
        ]
        printed = run(probe_program, input="".join(lines)).stdout.splitlines()
        return [[int(word) for word in line.split()] for line in printed]

    return answers


@pytest.fixture
def ecc(curve):
    name = "optimized_bn128" if curve is BN254 else "optimized_bls12_381"
    limit = sys.getrecursionlimit()
    yield pytest.importorskip(f"py_ecc.{name}")
    sys.setrecursionlimit(limit)  # py_ecc raises it far past what the C stack holds.


def integers(element):
    return [int(part) for part in getattr(element, "coeffs", [element])]


def flat(ecc, point):
    if ecc.is_inf(point):
        return [0] * 2 * len(integers(point[0]))
    return [n for coordinate in ecc.normalize(point) for n in integers(coordinate)]


def edge_values(p):
    """Also those whose Montgomery form is at an edge, where the carries are."""
    bits = (p.bit_length() + 63) // 64 * 64
    edges = [0, 1, 2, p - 1, p - 2, p // 2, p // 2 + 1, 2**64 - 1, 2**64, 2 ** (bits - 64) - 1]
    return edges + [edge * pow(2, -bits, p) % p for edge in edges[1:]]


@pytest.mark.parametrize("kind", ["fq", "fr", "fq2"])
def test_fields(ask, ecc, curve, kind):
    p = curve.r if kind == "fr" else curve.q
    draw = random.Random(1)
    values = edge_values(p) + [draw.randrange(p) for _ in range(8)]
    if kind == "fq2":
        pairs = [*itertools.product([0, 1, p - 1], repeat=2), *itertools.pairwise(values)]
        elements = [ecc.FQ2(pair) for pair in pairs]
    else:
        field = type("Field", (ecc.FQ,), {"field_modulus": p})
        elements = [field(value) for value in values]
    operations = {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "negate": lambda a, _: -a,
        "square": lambda a, _: a * a,
        "invert": lambda a, _: a if a == a.zero() else a.one() / a,
    }
    cases = list(itertools.product(operations, elements, elements))
    expected = [integers(operations[name](a, b)) for name, a, b in cases]
    assert ask(kind, [(name, integers(a) + integers(b)) for name, a, b in cases]) == expected


@pytest.mark.parametrize("group", ["g1", "g2"])
def test_group_law_on_infinity_and_equal_and_opposite_points(ask, ecc, curve, group):
    draw = random.Random(2)
    generator = getattr(ecc, group.upper())
    logs = [0, 1, 2, curve.r - 1, curve.r - 2, k := draw.randrange(curve.r), curve.r - k]
    points = [ecc.multiply(generator, log) for log in logs]
    cases = [("generator", [], generator)]
    cases += [("double", flat(ecc, a), ecc.double(a)) for a in points]
    for name, a, b in itertools.product(["add", "add_affine"], points, points):
        cases.append((name, flat(ecc, a) + flat(ecc, b), ecc.add(a, b)))
    scalars = [0, 1, 15, 16, curve.r - 1, curve.r, 2**256 - 1, draw.randrange(curve.r)]
    for a, scalar in itertools.product([points[0], points[-1]], scalars):
        cases.append(("times", [*flat(ecc, a), scalar], ecc.multiply(a, scalar)))
    assert ask(group, [case[:2] for case in cases]) == [flat(ecc, case[2]) for case in cases]


def test_membership(ask, ecc, curve):
    outside = curve.outside_subgroup(2)
    point = (ecc.FQ2(outside[0]), ecc.FQ2(outside[1]), ecc.FQ2.one())
    assert ecc.is_on_curve(point, ecc.b2) and not ecc.is_inf(ecc.multiply(point, curve.r))
    questions = [flat(ecc, ecc.G2), [0] * 4, flat(ecc, point), [1, 2, 3, 4]]
    answers = ask("g2", [("check", question) for question in questions])
    assert answers[:3] == [[1, 1], [1, 1], [1, 0]]
    assert answers[3][0] == 0


def cofactors(curve):
    """Each group's cofactor, with its small prime factors."""
    if curve is BN254:
        return {2: (2 * curve.q - curve.r, [10069, 5864401, 1875725156269])}
    x = BLS12_381_SEED
    twist = (x**8 - 4 * x**7 + 5 * x**6 - 4 * x**4 + 6 * x**3 - 4 * x**2 - 4 * x + 13) // 9
    return {
        1: ((x - 1) ** 2 // 3, [3, 11, 10177, 859267, 52437899]),
        2: (twist, [13, 23, 2713, 11953, 262069]),
    }


def test_the_subgroup_check_sees_every_part_of_the_cofactor(ask, curve):
    draw = random.Random(4)
    for group, (cofactor, primes) in cofactors(curve).items():
        strays = [curve.outside_subgroup(group, draw.randrange(curve.q - 100)) for _ in range(16)]
        good = curve.multiply(strays[0], cofactor)
        assert good and curve.multiply(good, curve.r) is None
        bad = [*strays, curve.multiply(strays[0], curve.r)]
        for prime in primes:
            rest = cofactor * curve.r // math.gcd(cofactor, prime**2)
            small = next(filter(None, (curve.multiply(stray, rest) for stray in strays)))
            small = curve.multiply(small, prime) or small
            assert curve.multiply(small, prime) is None
            bad += [small, curve.add(good, small)]
        points = [unpack(curve.point_bytes(p, group), curve.coordinate_bytes) for p in (good, *bad)]
        answers = ask(f"g{group}", [("check", point) for point in points])
        assert answers == [[1, 1]] + [[1, 0]] * len(bad)


def test_pairing_is_a_fixed_power_of_py_eccs(ask, ecc, curve):
    # py_ecc leaves out the sign of BLS12-381's parameter, which inverts its result.
    x = BN254_SEED
    power, xi = (2 * x * (6 * x * x + 3 * x + 1), 9) if curve is BN254 else (-3, 1)

    def in_py_eccs_basis(tower):
        """Ours is Fp2[v, w] with v = w^2 and u = w^6 - xi."""
        coefficients = [0] * 12
        for index, degree in enumerate([0, 2, 4, 1, 3, 5]):
            c0, c1 = tower[2 * index : 2 * index + 2]
            coefficients[degree], coefficients[degree + 6] = c0 - xi * c1, c1
        return ecc.FQ12([c % curve.q for c in coefficients])

    draw = random.Random(3)
    a, b = draw.randrange(curve.r), draw.randrange(curve.r)
    logs = [(1, 1), (a, b), (curve.r - 1, 1), (1, curve.r - 1), (0, b), (a, 0), (0, 0)]
    questions = [
        ("pair", flat(ecc, ecc.multiply(ecc.G1, i)) + flat(ecc, ecc.multiply(ecc.G2, j)))
        for i, j in logs
    ]
    base = ecc.pairing(ecc.G2, ecc.G1)
    expected = [base ** (i * j * power % curve.r) for i, j in logs]
    assert [in_py_eccs_basis(answer) for answer in ask("gt", questions)] == expected
