"""Runs a circom 2 wasm module in this process, on as many instances as there are callers.

A call between Python and wasm costs as much as a thousand field products, and takes the GIL. So
two small modules of ours stand around circom's: one gives it its imports, and one feeds it every
input and copies out the wires, in loops of its own.
"""

import ctypes
import itertools
import re
import struct
from typing import Any

import wasmtime

from prover import _curves
from prover._circom import symbols, wasm_compiler
from prover._circom.program import Request, no_memory
from prover._errors import BadInputError, OutOfMemoryError, ProverError

# Our modules' memory: the circuit's failure code, its messages, then the inputs or the wires.
_FAILURE, _MESSAGE_END, _MESSAGES, _DATA = 0, 4, 8, 4096
_PAGE = 1 << 16
_WIRES_A_CALL = 1 << 15
_MISFITS = {1: "a signal is unknown", 2: "there are too many values"}
_MISFITS |= {
    3: "a signal has too many values, or is given twice",
    6: "a signal has too many values",
}
_ASSERTION, _NO_MEMORY = 4, 5
_OLD_TABLE = slice(2032, 2032 + 256 * 12)
_WTNS_HEADER = struct.Struct("<4sII IQI32sI IQ")

# What each import does. Logging does nothing: what a circuit logs can be secret.
_RUNTIME = {
    "exceptionHandler": f"(i32.store (i32.const {_FAILURE}) (local.get 0)) unreachable",
    "error": "unreachable",
    "printErrorMessage": f"""(local $end i32) (local $char i32)
      (loop $chars
        (local.set $char (call_indirect (result i32) (i32.const 0)))
        (local.set $end (i32.load (i32.const {_MESSAGE_END})))
        (br_if 1 (i32.ge_u (local.get $end) (i32.const {_DATA - _MESSAGES})))
        (i32.store8 offset={_MESSAGES} (local.get $end) (local.get $char))
        (i32.store (i32.const {_MESSAGE_END}) (i32.add (local.get $end) (i32.const 1)))
        (br_if $chars (local.get $char)))""",
    **dict.fromkeys(["writeBufferMessage", "showSharedRWMemory", "printDebug", "log"], ""),
    **dict.fromkeys(["logGetSignal", "logSetSignal"], ""),
    **dict.fromkeys(["logStartComponent", "logFinishComponent"], ""),
}


def _advance(local: str, by: int) -> str:
    return f"(local.set {local} (i32.add (local.get {local}) (i32.const {by})))"


_WRITE_VALUE = "".join(
    f"(call $write (i32.const {i}) (i32.load offset={4 * i} (local.get $at)))" for i in range(8)
)
_READ_VALUE = "".join(
    f"(i32.store offset={4 * i} (local.get $at) (call $read (i32.const {i})))" for i in range(8)
)
# `compute` reads, for each signal, its hash, its count and its values; then a count of 0.
# `copy` writes the wires from a first to a last, over the two numbers that say which.
_DRIVER = f"""(module
  (import "" "memory" (memory 1))
  (import "" "init" (func $init (param i32)))
  (import "" "writeSharedRWMemory" (func $write (param i32 i32)))
  (import "" "readSharedRWMemory" (func $read (param i32) (result i32)))
  (import "" "setInputSignal" (func $set (param i32 i32 i32)))
  (import "" "getWitness" (func $get (param i32)))
  (func (export "compute") (local $at i32) (local $signal i32) (local $index i32)
    (call $init (i32.const 1))
    (local.set $at (i32.const {_DATA}))
    (loop $signals
      (br_if 1 (i32.eqz (i32.load offset=8 (local.tee $signal (local.get $at)))))
      {_advance("$at", 12)}
      (local.set $index (i32.const 0))
      (loop $values
        {_WRITE_VALUE}
        (call $set (i32.load offset=4 (local.get $signal)) (i32.load (local.get $signal))
          (local.get $index))
        {_advance("$at", 32)} {_advance("$index", 1)}
        (br_if $values (i32.lt_u (local.get $index) (i32.load offset=8 (local.get $signal)))))
      (br $signals)))
  (func (export "copy") (local $at i32) (local $wire i32) (local $end i32)
    (local.set $at (i32.const {_DATA}))
    (local.set $wire (i32.load (local.get $at)))
    (local.set $end (i32.load offset=4 (local.get $at)))
    (loop $wires
      (call $get (local.get $wire))
      {_READ_VALUE}
      {_advance("$at", 32)} {_advance("$wire", 1)}
      (br_if $wires (i32.lt_u (local.get $wire) (local.get $end))))))"""


class _NotCircom2(Exception):
    pass


def _view(memory: wasmtime.Memory, store: wasmtime.Store) -> memoryview:
    """Valid until the memory grows."""
    address = ctypes.addressof(memory.data_ptr(store).contents)
    return memoryview((ctypes.c_uint8 * memory.data_len(store)).from_address(address)).cast("B")


class _Modules:
    """circom's module, and ours for it."""

    def __init__(self, code: bytes) -> None:
        limited = wasm_compiler.address_space_is_limited()
        self.engine = wasm_compiler.engine(limited)
        self.circuit = wasm_compiler.compiled(code, limited)
        if "getVersion" not in [each.name for each in self.circuit.exports]:
            raise _NotCircom2("it is from circom 1, or not from circom")
        functions = {}
        for each in self.circuit.imports:
            if each.name in _RUNTIME and isinstance(kind := each.type, wasmtime.FuncType):
                parameters = " ".join(map(str, kind.params))
                functions[each.name] = f"(param {parameters}) {_RUNTIME[each.name]}"
            elif not isinstance(each.type, wasmtime.MemoryType):
                raise _NotCircom2(f"it imports {each.name!r:.60}, which circom 2's modules do not")
        text = "".join(f'(func (export "{name}") {body})' for name, body in functions.items())
        own = '(memory (export "data") 1) (table (export "next_char") 1 funcref)'
        self.runtime = wasmtime.Module(self.engine, f"(module {own} {text})")
        self.driver = wasmtime.Module(self.engine, _DRIVER)


class _Instance:
    """One thread's at a time."""

    def __init__(self, modules: _Modules) -> None:
        store = self.store = wasmtime.Store(modules.engine)
        runtime: Any = wasmtime.Instance(store, modules.runtime, []).exports(store)
        imports = [
            wasmtime.Memory(store, each.type)
            if isinstance(each.type, wasmtime.MemoryType)
            else runtime[each.name]
            for each in modules.circuit.imports
        ]
        self.exports: Any = wasmtime.Instance(store, modules.circuit, imports).exports(store)
        if "printErrorMessage" in runtime:
            runtime["next_char"].set(store, 0, self.export("getMessageChar"))
        self._own_memory = runtime["data"]
        needed = [self.export(str(each.name)) for each in modules.driver.imports[1:]]
        driver: Any = wasmtime.Instance(store, modules.driver, [self._own_memory, *needed])
        self._compute, self._copy = (driver.exports(store)[name] for name in ("compute", "copy"))
        self._data = _view(self._own_memory, store)
        memory = self.exports.get("memory")
        self.memory = memory if isinstance(memory, wasmtime.Memory) else None

    def export(self, name: str) -> Any:
        if not isinstance(self.exports.get(name), wasmtime.Func):
            raise _NotCircom2(f"it lacks the function {name}")
        return self.exports[name]

    def call(self, name: str, *arguments: int) -> int:
        return int(self.export(name)(self.store, *arguments) or 0)

    def compute(self, inputs: bytes) -> None:
        self._make_room(len(inputs))
        self._data[:_MESSAGES] = bytes(_MESSAGES)
        self._data[_DATA : _DATA + len(inputs)] = inputs
        self._compute(self.store)

    def copy_wires(self, wires: memoryview) -> None:
        step = 32 * _WIRES_A_CALL
        self._make_room(min(step, len(wires)))
        for at in range(0, len(wires), step):
            size = min(step, len(wires) - at)
            struct.pack_into("<II", self._data, _DATA, at // 32, (at + size) // 32)
            self._copy(self.store)
            wires[at : at + size] = self._data[_DATA : _DATA + size]

    def failure(self) -> tuple[int, list[str]]:
        """circom's code for it, and the templates and lines where it arose, innermost first."""
        code, size = struct.unpack_from("<II", self._data, _FAILURE)
        text = bytes(self._data[_MESSAGES : _MESSAGES + size]).decode(errors="replace")
        if code == _ASSERTION and not text and "getMessageChar" in self.exports:  # Before 2.0.7.
            letters = iter(lambda: self.call("getMessageChar"), 0)
            text = "".join(chr(each % 128) for each in itertools.islice(letters, _DATA))
        places = re.findall(r"Error in (?:template|function) (\w+?)(?:_\d+)? line: (\d+)", text)
        return code, [f"{name} line {line}" for name, line in places]

    def restore(self, image: list[tuple[int, bytes]]) -> None:
        """Back to a new instance's memory, or an unassigned signal would keep its last value."""
        assert self.memory
        start, end = ctypes.addressof(self.memory.data_ptr(self.store).contents), 0
        for at, contents in [*image, (self.memory.data_len(self.store), b"")]:
            ctypes.memset(start + end, 0, at - end)
            ctypes.memmove(start + at, contents, len(contents))
            end = at + len(contents)

    def image(self) -> list[tuple[int, bytes]]:
        """The stretches of its memory that are not all zero, each with its offset."""
        view = _view(self.memory, self.store) if self.memory else memoryview(b"")
        zeros = bytes(_PAGE)
        used = bytes(bytes(view[at : at + _PAGE]) != zeros for at in range(0, len(view), _PAGE))
        spans = (run.span() for run in re.finditer(b"\1+", used))
        return [(a * _PAGE, bytes(view[a * _PAGE : b * _PAGE])) for a, b in spans]

    def _make_room(self, size: int) -> None:
        if _DATA + size > len(self._data):
            try:
                self._own_memory.grow(self.store, (_DATA + size - len(self._data)) // _PAGE + 1)
            except wasmtime.WasmtimeError:
                raise MemoryError from None
            self._data = _view(self._own_memory, self.store)


class WasmProgram:
    def __init__(self, path: str, code: bytes) -> None:
        try:
            self._modules = _Modules(code)
            first = _Instance(self._modules)
            if (version := first.call("getVersion")) != 2:
                raise _NotCircom2(f"it is from circom {version}")
            self._image = first.image()
            self._wires, self._inputs = first.call("getWitnessSize"), first.call("getInputSize")
            first.call("getRawPrime")
            words = range(min(first.call("getFieldNumLen32"), 16))
            prime = sum(first.call("readSharedRWMemory", i) % 2**32 << 32 * i for i in words)
        except (_NotCircom2, wasmtime.WasmtimeError, wasmtime.Trap) as error:
            raise _unusable(path, error) from None
        self._curve = next((c for c in _curves.BY_CODE.values() if c.order == prime), None)
        if wasm_compiler.field_of(code) not in (self._curve, None):
            self._curve = None
        self._known_inputs: dict[str, tuple[int, int]] = {}  # Each name's hash and size.
        self._idle: list[_Instance] = []
        self._memory_bytes = first.memory.data_len(first.store) if first.memory else 0
        self._put_back(first)

    def memory_bytes(self, wires: int) -> int:
        return self._memory_bytes + 32 * wires

    def run(self, request: Request) -> memoryview:
        curve = request.curve
        if self._curve is not curve:
            field = self._curve.name if self._curve else "another field"
            cause = f"it was compiled for {field}, and the key is on {curve.name}"
            raise BadInputError(
                request.program, cause, f"use `circom --prime {curve.snarkjs_name}`"
            )
        instance = self._take(request.program)
        try:
            instance.compute(self._packed(request, instance))
            if self._wires != request.wires:
                cause = f"it makes {self._wires} wires, and the key takes {request.wires}"
                fix = "use a module and a key from the same run of circom, with the same -O option"
                raise BadInputError(request.program, cause, fix)
            witness = request.allocate(_WTNS_HEADER.size + 32 * self._wires)
            prime, wires = curve.order.to_bytes(32, "little"), self._wires
            _WTNS_HEADER.pack_into(
                witness, 0, b"wtns", 2, 2, 1, 40, 32, prime, wires, 2, 32 * wires
            )
            instance.copy_wires(witness[_WTNS_HEADER.size :])
            return witness
        except wasmtime.Trap as trap:
            raise self._explained(trap, instance, request) from None
        finally:
            self._put_back(instance)

    def _take(self, path: str) -> _Instance:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            return _Instance(self._modules)
        except wasmtime.WasmtimeError as error:
            raise _unusable(path, error) from None

    def _put_back(self, instance: _Instance) -> None:
        if instance.memory:
            instance.restore(self._image)
            self._idle.append(instance)

    def _look_up(self, name: str, instance: _Instance) -> tuple[int, int | None]:
        """An input's hash and size, as `symbols.SizeOf` has it. The instance must be unused."""
        if name in self._known_inputs:
            return self._known_inputs[name]
        hashed, size = symbols.name_hash(name), None
        if "getInputSignalSize" in instance.exports:
            size = max(
                instance.call("getInputSignalSize", *struct.unpack(">ii", hashed.to_bytes(8))), 0
            )
        elif self._image:
            size = _size_in_old_table(self._image[0][1], hashed, self._inputs)
        if size:
            self._known_inputs[name] = hashed, size
        return hashed, size

    def _packed(self, request: Request, instance: _Instance) -> bytes:
        signals, prime, pieces = request.signals, request.curve.order, []
        given = sum(map(len, signals.values()))
        fits = given == self._inputs
        for name, values in signals.items():
            hashed, size = self._look_up(name, instance)
            fits &= size in (None, symbols.ANY_SIZE, len(values))
            if values:
                pieces.append(struct.pack("<QI", hashed, len(values)))
                pieces += [(value % prime).to_bytes(32, "little") for value in values]
        if not fits:
            cause = f"it gives {given} of the {self._inputs} input values"
            raise request.misfit(lambda name: self._look_up(name, instance)[1], cause)
        return b"".join([*pieces, bytes(12)])

    def _explained(self, trap: wasmtime.Trap, instance: _Instance, request: Request) -> ProverError:
        code, places = instance.failure()
        if code in _MISFITS:
            return request.misfit(lambda _: None, _MISFITS[code])
        if code == _NO_MEMORY:
            return no_memory(request.program)
        if code == _ASSERTION:
            return request.refused(
                f"an assertion failed{' in ' * bool(places)}" + ", from ".join(places[:6])
            )
        if trap.trap_code is wasmtime.TrapCode.INTEGER_DIVISION_BY_ZERO:
            return request.refused("it divided by zero")
        if trap.trap_code is wasmtime.TrapCode.STACK_OVERFLOW:
            cause = "its functions call each other too deeply for its stack"
            return OutOfMemoryError(request.program, cause, "use circom's native program (--c)")
        if code:
            return request.refused(f"it ended with circom's error {code}")
        what = trap.trap_code.name.lower().replace("_", " ") if trap.trap_code else "a trap"
        fix = "compile it again; if it fails on some inputs only, look for an index out of range"
        return request.crashed(f"it crashed: {what}", fix)


def _size_in_old_table(memory: bytes, hashed: int, inputs: int) -> int:
    """Up to circom 2.0.3 a module knows each input's hash and start, and checks no size.

    Values past an input's end would silently become those of the next.
    """
    starts = dict(struct.iter_unpack("<QI", memory[_OLD_TABLE]))
    starts.pop(0, None)
    if hashed not in starts or not all(starts.values()):
        return symbols.ANY_SIZE if hashed.to_bytes(8, "little") in memory else 0
    later = [start for start in starts.values() if start > starts[hashed]]
    return int(min(later, default=min(starts.values()) + inputs) - starts[hashed])


def _unusable(path: str, error: Exception) -> ProverError:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if re.search(r"mmap failed|Cannot allocate memory|out of memory", str(error)):
        return no_memory(path)
    cause = f"it is not a whole circom 2 module: {lines[-1]:.200}"
    return BadInputError(path, cause, "give circuit_js/circuit.wasm, as `circom --wasm` writes it")
