"""Calls into the library: statuses become exceptions, and pointers get an owner."""

import ctypes
import functools
import json
import operator
import os
import weakref
from typing import Any

from prover import _abi, _library
from prover._errors import BY_STATUS, BadInputError, DeviceLostError, FaultError

StrPath = str | os.PathLike[str]


@functools.cache
def _function(name: str) -> Any:
    function = _library.load().functions[f"g16_{name}"]
    function.restype, *arguments = _abi.SIGNATURES[name]
    function.argtypes = arguments
    return function


def call(name: str, *arguments: object, subject: str = "the call") -> Any:
    """Calls `g16_<name>` without the GIL. `subject` stands in where the library names none."""
    function = _function(name)
    result = function(*arguments)
    if function.restype is not _abi.Status or result == 0:
        return result
    error = call("last_error").contents
    kind = BY_STATUS.get(result, FaultError)
    raise (DeviceLostError if kind is FaultError and device_lost() else kind)(
        os.fsdecode(error.subject) or subject, os.fsdecode(error.cause), os.fsdecode(error.fix)
    )


def call_for_json(name: str, *arguments: object, subject: str = "the call") -> dict[str, Any]:
    """Calls a function whose last argument receives a JSON object."""
    text = ctypes.c_void_p()
    call(name, *arguments, text, subject=subject)
    try:
        result: dict[str, Any] = json.loads(os.fsdecode(ctypes.string_at(text)))
        return result
    finally:
        call("string_free", text)


class Handle:
    """The object that `g16_<make>` creates, freed with the last reference to it.

    A call in flight holds a reference, so no other thread can free an object under it.
    """

    def __init__(self, make: str, free: str, *arguments: object, subject: str) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(make, *arguments, self._as_parameter_, subject=subject)
        self.address = self._as_parameter_.value or 0
        # At exit the process's end frees it sooner, and other threads may still be using it.
        weakref.finalize(self, _function(free), self.address).atexit = False


def bounded(name: str, value: int, low: int, bits: int = 32) -> int:
    """An integer argument, checked: ctypes would wrap it silently."""
    if not low <= operator.index(value) < 1 << bits:
        raise BadInputError(name, f"{value} is out of range", f"give {low} to 2^{bits} - 1")
    return operator.index(value)


def c_path(path: StrPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        fix = "give the file's name, not its contents"
        raise BadInputError(f"{path!r:.40}", "a path cannot hold a NUL character", fix)
    return encoded


def options(
    backend: str = "auto",
    device: int = 0,
    device_memory: int | None = None,
    expected_proofs: int | None = None,
) -> _abi.Options:
    if backend not in _abi.BACKENDS:
        raise BadInputError("backend", f"there is no backend {backend!r}", "use auto, cuda or cpu")
    result = _abi.Options(
        ctypes.sizeof(_abi.Options), _abi.BACKENDS[backend], bounded("device", device, 0)
    )
    if device_memory is not None:
        result.device_memory = bounded("device_memory", device_memory, 1, bits=64)
    if expected_proofs is not None:
        result.expected_proofs = bounded("expected_proofs", expected_proofs, 1)
    return result


def fingerprint() -> str:
    """The build's fingerprint in hex, as the loaded library reports it."""
    return _library.load().fingerprint


def info() -> dict[str, Any]:
    """What `prover info --json` prints: the library, its backends, and the GPUs that it sees."""
    library = _library.load()
    return {"fingerprint": library.fingerprint, "library": library.path, **call_for_json("info")}


def device_lost() -> bool:
    """Whether a GPU error has ended this process's use of CUDA. It starts nothing."""
    return bool(call("device_lost"))


def threads() -> int:
    """The CPU threads that an operation uses: the cores, within any quota and `set_threads`."""
    return int(call("thread_count"))


def set_threads(count: int) -> None:
    """Caps the CPU threads of each later operation. 0, the default, is every core."""
    call("set_threads", bounded("count", count, 0))
