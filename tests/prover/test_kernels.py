"""`prover.msm` and `prover.ntt` against Python integers, on each backend and kind of array."""

import functools
import random

import numpy as np
import pytest

import prover
from tests.prover.reference import BN254, pack, unpack
from tests.prover.support import FIXTURES

DISTINCT = 1024


@functools.cache
def multiples(curve, group):
    """A point P, and the bytes of k * P for k from -DISTINCT to DISTINCT, indexed by k."""
    folder = FIXTURES / f"{curve.snarkjs_name.replace('128', '254')}-multiply"
    proof = prover.Proof.load(folder / "proof.json", folder / "public.json")
    base = proof.a if group == 1 else proof.b
    table, steps = {0: None}, {1: base, -1: curve.multiply(base, curve.r - 1)}
    for k in range(1, DISTINCT + 1):
        for sign, step in steps.items():
            table[sign * k] = curve.add(table[sign * (k - 1)], step)
    return base, {k: curve.point_bytes(point, group) for k, point in table.items()}


def rows(data, width=32):
    return np.frombuffer(bytearray(data), np.uint64).reshape(-1, width // 8)


def msm_problem(curve, group, logs, scalars):
    base, table = multiples(curve, group)
    points = rows(b"".join(table[k] for k in logs), 2 * group * curve.coordinate_bytes)
    total = sum(k * scalar for k, scalar in zip(logs, scalars, strict=True))
    return points, rows(pack(scalars)), curve.multiply(base, total % curve.r)


def check_msm(curve, group, logs, scalars, **options):
    points, factors, expected = msm_problem(curve, group, logs, scalars)
    assert prover.msm(curve.name, points, factors, group=group, **options) == expected


def scalar_kinds(curve, draw):
    fixed = draw.randrange(curve.r)
    return {
        "uniform": lambda: draw.randrange(curve.r),
        "zeros": lambda: 0,
        "ones": lambda: 1,
        "equal": lambda: fixed,
        "top": lambda: curve.r - 1,
        "16-bit": lambda: draw.getrandbits(16),
        "powers of two": lambda: (1 << draw.randrange(253)) - draw.getrandbits(1),
        "sparse": lambda: draw.randrange(curve.r) if draw.random() < 0.02 else draw.getrandbits(1),
    }


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("count", [0, 1, 2, 33, 1000])
def test_msm(backend, curve, group, count):
    draw = random.Random(count)
    scalars = [draw.randrange(curve.r) for _ in range(count)]
    check_msm(curve, group, range(1, count + 1), scalars, backend=backend)


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    "logs", [range(1, DISTINCT), [5], [5, -5], [0], [0, 1, 1, -2, 2, 0, -1, 3]], ids=str
)
def test_msm_of_skewed_scalars_and_degenerate_points(backend, curve, group, logs):
    count = 600 if backend == "cpu" else 20_000
    repeated = [logs[index % len(logs)] for index in range(count)]
    for scalar in scalar_kinds(curve, random.Random(4)).values():
        check_msm(curve, group, repeated, [scalar() for _ in range(count)], backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("kind", ["uniform", "equal", "sparse"])
def test_large_msm(curve, group, kind):
    draw = random.Random(5)
    logs = draw.choices(range(-DISTINCT, DISTINCT + 1), k=2**20 + 3)
    scalar = scalar_kinds(curve, draw)[kind]
    check_msm(curve, group, logs, [scalar() for _ in logs], backend="cuda")


def check_transform(curve, before, after, generator=5):
    count = len(before)
    root = pow(generator, (curve.r - 1) // count, curve.r)
    places = range(count) if count <= 64 else [1, count - 1, random.Random(6).randrange(count)]
    for index in places:
        assert after[index] == curve.evaluate(before, pow(root, index, curve.r))


def check_ntt(backend, curve, log_size, generator=5):
    draw = random.Random(log_size)
    before = ([curve.r - 1, 0, 1] + [draw.randrange(curve.r) for _ in range(2**log_size)])[:-3]
    values = rows(pack(before))
    prover.ntt(curve.name, values, generator=generator, backend=backend)
    check_transform(curve, before, unpack(values), generator)
    prover.ntt(curve.name, values, generator=generator, backend=backend, inverse=True)
    assert values.tobytes() == pack(before)


@pytest.mark.parametrize("generator", [5, 7])
def test_ntt_of_every_small_size(backend, curve, generator):
    for log_size in range(15):
        check_ntt(backend, curve, log_size, generator)


@pytest.mark.gpu
@pytest.mark.parametrize("log_size", range(15, 23))
def test_large_ntt_equals_the_cpus(curve, log_size):
    on_cpu = np.random.default_rng(7).integers(0, 2**61, (2**log_size, 4), np.uint64)
    on_gpu = on_cpu.copy()
    for inverse in (False, True):
        prover.ntt(curve.name, on_cpu, backend="cpu", inverse=inverse)
        prover.ntt(curve.name, on_gpu, backend="cuda", inverse=inverse)
        assert np.array_equal(on_cpu, on_gpu)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "wrap",
    [OnlyDLPack, memoryview, lambda a: a.view(np.uint32), lambda a: a.view(np.uint8).ravel()],
    ids=["dlpack", "memoryview", "uint32", "bytes"],
)
def test_host_arrays_are_changed_in_place(wrap):
    values = rows(pack(range(8)))
    prover.ntt("bn128", wrap(values), backend="cpu")
    check_transform(BN254, range(8), unpack(values))


def test_msm_reads_strided_and_read_only_arrays():
    points, scalars, expected = msm_problem(BN254, 1, [1, 2, 3], [4, 5, 6])
    assert prover.msm("bn254", points[::-1], scalars[::-1]) == expected
    assert prover.msm("bn254", points.tobytes(), np.asfortranarray(scalars)) == expected


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.arange(8, dtype=np.uint64), "rows of 32 bytes"),
        (np.zeros((4, 4)), "not little-endian integers"),
        (np.zeros((4, 4), ">u8"), "not little-endian integers"),
        (OnlyDLPack(np.zeros((4, 4))), "not little-endian integers"),
        (OnlyDLPack(np.zeros((8, 4), np.uint64)[::2]), "not contiguous"),
        (np.zeros((8, 4), np.uint64)[::2], "not contiguous"),
        (bytes(64), "read-only"),
        ([1, 2], "not an array"),
        (np.zeros((3, 4), np.uint64), "power of two"),
    ],
)
def test_ntt_refuses(values, cause):
    with pytest.raises(prover.BadInputError, match=cause):
        prover.ntt("bn254", values)


def test_kernels_refuse_values_outside_their_sets(backend):
    points, scalars, _ = msm_problem(BN254, 1, [1, 2], [3, 4])
    too_large = rows(pack([3, BN254.r]))
    for arguments in [(points, scalars[:1]), (points, too_large), (points + 1, scalars)]:
        with pytest.raises(prover.BadInputError):
            prover.msm("bn254", *arguments, backend=backend)
    with pytest.raises(prover.BadInputError):
        prover.ntt("bn254", too_large, backend=backend)
    assert unpack(too_large) == [3, BN254.r]


@pytest.mark.gpu
def test_cupy_arrays_in_any_mix(curve):
    cupy = pytest.importorskip("cupy")
    draw = random.Random(8)
    factors = [draw.randrange(curve.r) for _ in range(512)]
    for group in (1, 2):
        points, scalars, expected = msm_problem(curve, group, range(512), factors)
        for where in [(cupy, cupy), (cupy, np), (np, cupy)]:
            arrays = where[0].asarray(points), where[1].asarray(scalars)
            assert prover.msm(curve.name, *arrays, group=group) == expected
    values = cupy.asarray(scalars)
    prover.ntt(curve.name, values)
    check_transform(curve, factors, unpack(values.get()))
    with pytest.raises(prover.ProverError):
        prover.ntt(curve.name, values, backend="cpu")


@pytest.mark.gpu
def test_work_queued_on_the_callers_stream_is_waited_for(small):
    cupy = pytest.importorskip("cupy")
    late_copy = cupy.RawKernel(
        """extern "C" __global__ void late_copy(long long* to, const long long* from, int count) {
          for (long long start = clock64(); clock64() - start < 400000000;) {}
          for (int i = 0; i < count; ++i) to[i] = from[i];
        }""",
        "late_copy",
    )
    held = []

    def still_being_written(array):
        held.append(cupy.asarray(array))
        target = cupy.zeros_like(held[-1])
        late_copy((1,), (1,), (target, held[-1], np.int32(array.size)))
        return target

    points, scalars, expected = msm_problem(BN254, 1, [1, 2, 3, 4], [5, 6, 7, 8])
    key, witness = prover.ProvingKey.load(small.path, backend="cuda"), small.witness(1)
    for _ in range(2):  # The first round loads the kernels, which may wait for the whole GPU.
        with cupy.cuda.Stream(non_blocking=True):
            assert prover.msm("bn254", points, still_being_written(scalars)) == expected
            values = still_being_written(scalars)
            prover.ntt("bn254", values)
            check_transform(BN254, [5, 6, 7, 8], unpack(values.get()))
            assert key.prove(still_being_written(rows(pack(witness)))).public == (witness[1],)
            (proof,) = prover.prove_many(key, [still_being_written(rows(pack(witness)))])
            assert proof.public == (witness[1],)
