"""The kernels' products against Python integers, and the code that only Hopper compiles."""

import itertools
import os
import random
import subprocess

import pytest

from buildkit.project.toolchain import Toolchain
from tests.prover.reference import BLS12_381, BN254
from tests.prover.support import NATIVE, ROOT, require, run

CASES = 4096


def nvcc(architecture, *arguments):
    warnings = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
    run(
        Toolchain(os.environ).nvcc or require("nvcc"),
        "-std=c++17",
        f"-arch={architecture}",
        f"-I{ROOT}/csrc",
        *warnings,
        *arguments,
    )


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("source", [NATIVE / "device_probe.cu", ROOT / "csrc/ntt/cuda_ntt.cu"])
def test_only_hopper_is_given_matrix_instructions(tmp_path, architecture, source):
    nvcc(
        architecture,
        f"-I{ROOT}/csrc/include",
        "-c",
        source,
        "--keep",
        f"--keep-dir={tmp_path}",
        "-o",
        tmp_path / "o",
    )
    (ptx,) = tmp_path.glob("*.ptx")
    assert ("mma.sync" in ptx.read_text()) == (architecture == "sm_90")


# The oldest architecture's code, compiled by the driver, has the integer reduction on any GPU.
@pytest.fixture(scope="module", params=["native", "compute_75"])
def probe(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "probe"
    nvcc(request.param, NATIVE / "device_probe.cu", "-o", program)
    return program


def operands(p, radix, degree):
    """Edge values in every pairing, then products that land beside a multiple of p."""
    draw = random.Random(degree)
    edges = [0, 1, p - 1, radix % p, (1 << p.bit_length() - 1) - 1]
    cases = [[(x, y)[:degree], (y, x)[:degree]] * 2 for x, y in itertools.product(edges, repeat=2)]
    cases += [[(x,) * degree for x in four] for four in itertools.product(edges, repeat=4)]
    while len(cases) < CASES:
        case = [tuple(draw.randrange(1, p) for _ in range(degree)) for _ in range(4)]
        if len(cases) % 2:
            a = case[0][0]
            case[0] = (a, 0)[:degree]
            case[1] = tuple(draw.randint(-2, 2) * radix * pow(a, -1, p) % p for _ in range(degree))
        cases.append(case)
    return cases


def times(a, b):
    return [a[0] * b[0]] if len(a) == 1 else [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]


@pytest.mark.gpu
def test_products(probe):
    for curve, kind in itertools.product([BN254, BLS12_381], ["1", "2", "2 whole"]):
        p, width, degree = curve.q, curve.coordinate_bytes, int(kind[0])
        radix = 1 << 8 * width
        cases = operands(p, radix, degree)
        expected, inverse = [], pow(radix, -1, p)
        for a, b, c, d in cases:
            last = [x - y for x, y in zip(times(a, b), times(c, d), strict=True)]
            if "whole" in kind:
                last = [x * (a[0] ** 2 + a[1] ** 2) * inverse for x in b]
            expected += times(a, b) + times(a, a) + last
        given = b"".join(
            x.to_bytes(width, "little") for case in cases for each in case for x in each
        )
        command = [probe, f"{curve.name} {kind}"]
        printed = subprocess.run(command, input=given, capture_output=True, check=True).stdout
        found = [
            int.from_bytes(printed[i : i + width], "little") for i in range(0, len(printed), width)
        ]
        assert found == [x * inverse % p for x in expected]
