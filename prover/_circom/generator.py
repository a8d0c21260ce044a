"""A witness generator: loaded once for each version of its file, and shared by all threads."""

import errno
import functools
import os
import resource
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from prover import _curves, _input_files, _native
from prover._circom import inputs, symbols
from prover._circom.program import Program, Request, no_memory
from prover._errors import BadInputError, FaultError, ProverError, UnavailableError
from prover._native import StrPath, c_path
from prover._witness import Made

WANTED = "a witness generator"
_MAX_LOADED = 8


class _Loaded:
    def __init__(self, version: _input_files.Version) -> None:
        self.version = version
        self.program: Program | None = None
        self.loading = threading.Lock()


_loaded: dict[str, _Loaded] = {}  # By real path, the least recently used first.
_changing = threading.Lock()


def load(path: str) -> Program:
    version = _input_files.version(path)
    with _changing:
        entry = _loaded.pop(version[0], None)
        if entry is None or entry.version != version:
            entry = _Loaded(version)
        _loaded[version[0]] = entry
        if len(_loaded) > _MAX_LOADED:
            del _loaded[next(iter(_loaded))]
    with entry.loading:
        try:
            entry.program = entry.program or _open(path)
        except MemoryError:
            raise no_memory(path) from None
        return entry.program


def load_in_background(path: str) -> None:
    """Gets ahead while a key loads. Whoever needs the program meets any error again."""

    def attempt() -> None:
        with suppress(ProverError):
            load(path)

    threading.Thread(target=attempt, daemon=True).start()


def drop_replaced() -> None:
    """Frees the programs whose files have changed or gone."""
    with _changing:
        for path, entry in list(_loaded.items()):
            if _input_files.versions(path) != (entry.version,):
                del _loaded[path]


def _open(path: str) -> Program:
    if os.path.isdir(path):
        fix = "give the file inside it: circuit_js/circuit.wasm, or circuit_cpp/circuit"
        raise BadInputError(path, "it is a folder", fix)
    _input_files.check(path, WANTED)
    head = _input_files.peek(path)
    if head is not None and not head.startswith(b"\0asm"):
        from prover._circom.native_program import NativeProgram

        return NativeProgram(path, head)
    code = _input_files.read(path, WANTED)
    try:
        from prover._circom.wasm_program import WasmProgram
    except (ImportError, OSError) as error:
        if "failed to map" in str(error):
            raise no_memory(path) from None
        cause = f"a wasm module needs wasmtime, which cannot be imported: {error}"
        raise UnavailableError(path, cause, "run `pip install wasmtime`") from None
    return WasmProgram(path, code)


def _ordinary_memory(size: int) -> memoryview:
    return memoryview(bytearray(size))


class Generator:
    """Makes the witnesses of the key that `key_info` describes."""

    copies_of_keys = 1  # For `prove_many`: more where the witness is made while a lane is held.

    def __init__(
        self,
        path: StrPath,
        key_info: Mapping[str, Any],
        *,
        sym: Callable[[str], str | None] = symbols.for_file,
        allocate: Callable[[int], memoryview] = _ordinary_memory,
    ) -> None:
        self._path = os.fsdecode(c_path(path))
        self._program = load(self._path)
        self._curve, self._wires = _curves.named(key_info["curve"]), key_info["wires"]
        self._sym, self._allocate = functools.partial(sym, self._path), allocate

    def __call__(self, given: Any) -> Made:
        """From what `inputs.read` takes, or a function that returns it."""
        given = given() if callable(given) else given
        started, name = time.perf_counter(), inputs.name_of(given)
        try:
            signals = inputs.read(given)
            witness = self._program.run(
                Request(
                    self._path, name, signals, self._curve, self._wires, self._sym, self._allocate
                )
            )
        except MemoryError:
            raise no_memory(self._path) from None
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise no_memory(self._path) from None
            cause = f"it cannot be run: {error.strerror}"
            raise FaultError(self._path, cause, "check the limits on processes and files") from None
        return Made(name, witness, self._path, (time.perf_counter() - started) * 1000)

    def at_once(self, cores: int | None = None) -> int:
        """How many witnesses to make at a time: one on each core, within half of the memory."""
        cores = cores or _native.threads()
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0] // 2)
        with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as file:
            limits.append(int(file.read()))
        each = self._program.memory_bytes(self._wires) + (32 << 20)
        return max(min(cores, min(limit for limit in limits if limit > 0) // 2 // each), 1)
