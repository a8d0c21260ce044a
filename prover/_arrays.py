"""Borrows an array's memory, with no copy, through the buffer protocol or DLPack."""

import ctypes
import math
from ctypes import POINTER, c_char_p, c_int, c_int64, c_ssize_t, c_void_p, py_object
from dataclasses import dataclass
from typing import Any

from prover import _abi
from prover._errors import BadInputError

_DLPACK_HOST = (1, 3)  # Ordinary and pinned.
_DLPACK_CUDA = (2, 13)  # Device and managed.
_DLPACK_INTEGERS = (0, 1)
# The exporter makes this stream wait for its current one, and the library waits for this one.
_CUDA_LEGACY_STREAM = 1


class _PyBuffer(ctypes.Structure):
    _fields_ = (("buf", c_void_p), ("rest", c_ssize_t * 10))


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _python_api(name: str, *signature: Any) -> Any:
    return ctypes.PYFUNCTYPE(*signature)((name, ctypes.pythonapi))


_get_buffer = _python_api("PyObject_GetBuffer", c_int, py_object, POINTER(_PyBuffer), c_int)
_release_buffer = _python_api("PyBuffer_Release", None, POINTER(_PyBuffer))
_capsule_pointer = _python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)


@dataclass(frozen=True)
class Borrowed:
    """Packed memory that stays valid for as long as this object lives."""

    owner: object
    address: int
    shape: tuple[int, ...]
    item_bytes: int
    device: int | None = None  # The GPU's index; None on the host.

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item_bytes

    def view(self) -> memoryview:
        """The bytes of host memory."""
        return memoryview((ctypes.c_uint8 * self.size).from_address(self.address)).cast("B")

    def elements(self, width: int, name: str) -> _abi.Array:
        """The memory as elements of `width` bytes: one a row, or plain bytes end to end."""
        row = math.prod(self.shape[1:]) * self.item_bytes
        if row != width and (len(self.shape) != 1 or row != 1 or self.size % width):
            raise BadInputError(
                name,
                f"shape {self.shape} of {self.item_bytes}-byte items does not make rows of "
                f"{width} bytes",
                f"give little-endian limbs, as in shape (n, {width // 8}) of uint64",
            )
        on_device = self.device is not None
        stream = _CUDA_LEGACY_STREAM if on_device else None
        return _abi.Array(self.address, self.size // width, stream, on_device)


def is_array(value: object) -> bool:
    """Whether `borrow` is the way to read this. NumPy arrays of Python integers are lists."""
    if getattr(getattr(value, "dtype", None), "hasobject", False):
        return False
    if isinstance(value, Borrowed) or hasattr(value, "__dlpack__"):
        return True
    try:
        memoryview(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


def borrow(value: Any, name: str, *, writable: bool = False) -> Borrowed:
    if isinstance(value, Borrowed):
        return value
    if not is_array(value):
        cause = f"a {type(value).__name__} is not an array"
        raise BadInputError(name, cause, "give bytes, or a NumPy, CuPy or other DLPack array")
    if on_gpu(value):
        return _from_dlpack(value, name, stream=_CUDA_LEGACY_STREAM)
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        return _from_dlpack(value, name)
    return _from_buffer(view, name, writable)


def borrow_on_host(value: Any, name: str) -> Borrowed:
    memory = borrow(value, name)
    if memory.device is not None:
        raise BadInputError(name, "it is on a GPU", "copy it to the host")
    return memory


def _not_integers(name: str) -> BadInputError:
    return BadInputError(name, "its items are not little-endian integers", "use uint64 or uint8")


def _from_buffer(view: memoryview, name: str, writable: bool) -> Borrowed:
    if view.format.lstrip("@=<0123456789") not in tuple("bBchHiIlLqQnNx"):
        raise _not_integers(name)
    shape, item_bytes = view.shape or (), view.itemsize
    if writable and (view.readonly or not view.c_contiguous):
        cause = "it is read-only or not contiguous, and the result is written in place"
        raise BadInputError(name, cause, "pass a contiguous copy")
    if not view.c_contiguous:
        view = memoryview(view.tobytes())
    buffer = _PyBuffer()
    _get_buffer(view, buffer, 0)
    address = buffer.buf or 0
    _release_buffer(buffer)  # `view` goes on holding the memory.
    return Borrowed(view, address, shape, item_bytes)


def _from_dlpack(value: Any, name: str, **export: int) -> Borrowed:
    try:
        capsule = value.__dlpack__(**export)
    except (BufferError, RuntimeError, TypeError) as error:
        raise BadInputError(name, f"it cannot be shared: {error}", "pass a copy") from None
    # The capsule stays unconsumed, so its own destructor hands the memory back.
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if tensor.device_type not in _DLPACK_HOST + _DLPACK_CUDA:
        raise BadInputError(name, "it is on neither the host nor a CUDA GPU", "copy it to one")
    if tensor.code not in _DLPACK_INTEGERS or tensor.lanes != 1:
        raise _not_integers(name)
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides and any(
        extent > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :])
        for axis, extent in enumerate(shape)
    ):
        raise BadInputError(name, "it is not contiguous", "pass a contiguous copy")
    device = tensor.device_id if tensor.device_type in _DLPACK_CUDA else None
    address = (tensor.data or 0) + tensor.byte_offset
    return Borrowed(capsule, address, shape, tensor.bits // 8, device)
