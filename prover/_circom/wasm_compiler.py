"""Compiles a circom module with wasmtime, or takes it from the cache."""

import functools
import hashlib
import mmap
import os
import resource
from contextlib import suppress
from pathlib import Path

import wasmtime

from prover import _curves
from prover._circom import wasm_arithmetic, wasm_cache

_STACK_BYTES = 3 << 19  # More than Node gives, and less than the smallest stack of our threads.
_FIRST_PROCESS = os.getpid()


def address_space_is_limited() -> bool:
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def engine(limited: bool) -> wasmtime.Engine:
    # A forked child would wait for ever for the compiler's threads, which stayed in its parent.
    return _engine(limited, parallel=not limited and os.getpid() == _FIRST_PROCESS)


@functools.cache
def _engine(limited: bool, *, parallel: bool) -> wasmtime.Engine:
    config = wasmtime.Config()
    config.parallel_compilation = parallel
    config.wasm_wide_arithmetic = True
    config.max_wasm_stack = _STACK_BYTES
    if limited:  # Bounds are then checked in code, and not by reserving 4 GiB for each memory.
        config.memory_reservation = 0
        config.memory_guard_size = 1 << 16
        config.memory_reservation_for_growth = 1 << 22
    return wasmtime.Engine(config)


def field_of(code: bytes) -> _curves.Curve | None:
    """circom puts its prime ahead of the circuit's own constants."""
    places = {
        code.find(each.order.to_bytes(32, "little")): each for each in _curves.BY_CODE.values()
    }
    return places.get(min(places.keys() - {-1}, default=0))


def compiled(code: bytes, limited: bool) -> wasmtime.Module:
    """Raises `WasmtimeError` for a module that is not valid."""
    recipe = hashlib.sha256(Path(wasm_arithmetic.__file__).read_bytes() + bytes([limited]))
    recipe.update(code)
    if cached := wasm_cache.get(recipe.hexdigest()):
        with suppress(wasmtime.WasmtimeError):  # Made by another wasmtime, or for another CPU.
            return wasmtime.Module.deserialize(engine(limited), cached)
    if limited:  # The compiler aborts the process when memory runs out, so ask for it first.
        try:
            mmap.mmap(-1, (64 << 20) + 24 * len(code), mmap.MAP_PRIVATE, mmap.PROT_READ).close()
        except OSError:
            raise MemoryError from None
    wasmtime.Module.validate(engine(limited), code)
    if curve := field_of(code):
        code = wasm_arithmetic.with_wide_limbs(code, curve.order)
    module = wasmtime.Module(engine(limited), code)
    wasm_cache.put(recipe.hexdigest(), module.serialize())
    return module
