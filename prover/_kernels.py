"""The two kernels of a proof, on their own."""

import ctypes
from typing import Any

from prover import _abi, _arrays, _curves, _native
from prover._errors import BadInputError


def msm(
    curve: str,
    points: Any,
    scalars: Any,
    *,
    group: int = 1,
    backend: str = "auto",
    device: int | None = None,
    device_memory: int | None = None,
) -> _curves.G1 | _curves.G2:
    """The sum of scalars[i] * points[i], as (x, y), or None at infinity.

    Each array has one element a row, in plain little-endian limbs. A point is x then y (in G2
    x.c0, x.c1, y.c0, y.c1), and infinity is all zeros. Points must be in the subgroup; only the
    curve is checked. `device` defaults to the GPU that holds the arrays, else the first.
    """
    on = _curves.named(curve)
    if group not in (1, 2):
        raise BadInputError("group", f"there is no group {group!r}", "use 1 or 2")
    point_bytes = 2 * group * on.coordinate_bytes
    bases, factors = _arrays.borrow(points, "points"), _arrays.borrow(scalars, "scalars")
    total = ctypes.create_string_buffer(point_bytes)
    _native.call(
        "msm",
        on.code,
        group,
        bases.elements(point_bytes, "points"),
        factors.elements(_abi.SCALAR_BYTES, "scalars"),
        _native.options(backend, _device(device, bases, factors), device_memory, expected_proofs=1),
        total,
        subject="msm",
    )
    result: _curves.G1 | _curves.G2 = _curves.point_from_bytes(total.raw, on.coordinate_bytes)
    return result


def ntt(
    curve: str,
    values: Any,
    *,
    inverse: bool = False,
    generator: int = 5,
    backend: str = "auto",
    device: int | None = None,
) -> None:
    """Transforms a power-of-two count of scalars in place, in natural order.

    The root of unity is generator^((r - 1) / count): snarkjs takes 5, bellman 7.
    """
    memory = _arrays.borrow(values, "values", writable=True)
    _native.call(
        "ntt",
        _curves.named(curve).code,
        memory.elements(_abi.SCALAR_BYTES, "values"),
        _native.bounded("generator", generator, 2),
        bool(inverse),
        _native.options(backend, _device(device, memory)),
        subject="ntt",
    )


def _device(asked: int | None, *arrays: _arrays.Borrowed) -> int:
    wanted = {asked, *(array.device for array in arrays)}
    devices = sorted(index for index in wanted if index is not None)
    if len(devices) > 1:
        cause = f"the arguments name different GPUs: {devices}"
        raise BadInputError("device", cause, "keep the arrays on the GPU that does the work")
    return devices[0] if devices else 0
