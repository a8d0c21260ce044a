"""Runs the program that is built in circuit_cpp, as `PROGRAM input.json witness.wtns`.

The inputs and the witness pass through files in memory. What the program prints can hold secrets,
by the circuit's `log` or in a complaint about a value, so errors repeat only phrases that we know.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress

from prover import _memory_file
from prover._circom import symbols
from prover._circom.program import Request, no_memory
from prover._errors import BadInputError, OutOfMemoryError, ProverError

_KEPT_OUTPUT_BYTES = 1 << 16
_MAX_OUTPUT_BYTES = 1 << 30  # Of what it prints, and of any file beyond the size of a witness.
_MIN_TABLE_BYTES, _MAX_TABLE_BYTES = 256 * 24, 1 << 24
# The program aborts on every failed assertion, and a core file would hold the inputs. A core that
# is piped to a collector ignores the limit, but not the filter.
_WITHOUT_CORE = "ulimit -c 0; { echo 0 >/proc/self/coredump_filter; } 2>&-"
_CANNOT_START = (126, 127)

_ASSERTION = re.compile(
    r"^Failed assert(?: in [a-z/]+ ([A-Za-z_$][\w$]*)(?: line (\d+))?)?"
    r"(?:.*Followed trace of components: (main[\w$.\[\]]*)$)?|Assertion .Fr_isTrue",
    re.MULTILINE,
)
_MISFIT = re.compile(
    r"Not all inputs have been set(?:\. Only \d+ out of \d+)?|Signals? not found"
    r"|Error loading signal \S+: (?:Not enough|Too many) values|Signal assigned twice"
    r"|No more signals to be assigned|Input signal array access exceeds the size"
)
_LOADER = re.compile(
    r"(?<=error while loading shared libraries: )\S+: [a-zA-Z :]+|version .[A-Z]+_[\d.]+' not found"
)


class NativeProgram:
    def __init__(self, path: str, head: bytes) -> None:
        self._path = os.path.abspath(path)
        if not head.startswith((b"\x7fELF", b"#!")):
            cause = "it is neither a wasm module nor a program"
            fix = "give circuit_js/circuit.wasm, or the program built in circuit_cpp"
            raise BadInputError(path, cause, fix)
        if not os.access(path, os.X_OK):
            raise BadInputError(path, "it is not wasm, and cannot be run", "use `chmod +x` on it")

    def memory_bytes(self, wires: int) -> int:
        return 256 * wires

    def run(self, request: Request) -> memoryview:
        prime = request.curve.order  # The program takes no minus sign in a string.
        spelled = {
            k: [str(v % prime) for v in values] for k, values in request.signals.items() if values
        }
        with (
            open(_memory_file.create("input"), "w+b") as given,
            open(_memory_file.create("witness"), "rb") as made,
            tempfile.TemporaryDirectory() as folder,
        ):
            given.write(json.dumps(spelled).encode())
            given.flush()
            # Links give the memory files the names that the program expects.
            names = [os.path.join(folder, name) for name in ("input.json", "witness.wtns")]
            descriptors = [given.fileno(), made.fileno()]
            for descriptor, name in zip(descriptors, names, strict=True):
                os.symlink(f"/proc/self/fd/{descriptor}", name)
            largest = 32 * request.wires + 4096
            status, said = _run([self._path, *names], descriptors, largest + _MAX_OUTPUT_BYTES)
            size = os.fstat(made.fileno()).st_size
            if status is None:
                cause = f"it printed over {_MAX_OUTPUT_BYTES >> 20} MiB, and was stopped"
                raise request.crashed(cause, "take the calls of `log` out of the circuit")
            if size > largest:
                cause = f"it wrote {size} bytes of witness, and the key takes {request.wires} wires"
                raise BadInputError(request.program, cause, "use the key's own witness program")
            if status:
                raise self._explained(status, said, request)
            if made.peek(4)[:4] != b"wtns":
                fix = "give a program that takes INPUT.json OUTPUT.wtns"
                raise BadInputError(request.program, "it wrote no witness", fix)
            witness = request.allocate(size)
            made.readinto(witness)
            return witness

    def _explained(self, status: int, said: str, request: Request) -> ProverError:
        program, data_file = request.program, f"{request.program}.dat"
        # A wrapper script passes on its child's signal as 128 more.
        number = -status if status < 0 else max(status - 128, 0)
        if found := _ASSERTION.search(said):
            name, line, trace = found.groups()
            where = (
                f" in {name}" * bool(name)
                + f" line {line}" * bool(line)
                + f", at {trace}" * bool(trace)
            )
            return request.refused(f"an assertion failed{where:.300}")
        if found := _MISFIT.search(said):
            table = self._table()
            if 0 < len(table) < _MIN_TABLE_BYTES:
                cause = f"{data_file}, which lists its inputs, is cut short"
                return BadInputError(program, cause, "copy that file from circuit_cpp again")
            return request.misfit(_input_sizes(table), f"{found[0]:.200}")
        if re.search(r"std::bad_alloc|Cannot allocate memory|failed to map segment", said):
            return no_memory(program)
        if number == signal.SIGKILL:
            cause = "it was killed (SIGKILL), as happens when memory runs out"
            return OutOfMemoryError(program, cause, "free some, or make fewer witnesses at once")
        if number == signal.SIGFPE:
            return request.refused("it divided by zero (SIGFPE)")
        if found := _LOADER.search(said):
            fix = "install that library, or build the program on this machine"
            return BadInputError(program, f"it cannot be started: {found[0]:.200}", fix)
        if status in _CANNOT_START:
            cause = "it cannot be run: it is for another machine, or its interpreter is missing"
            return BadInputError(program, cause, "build the program on this machine")
        no_data = not os.path.isfile(f"{self._path}.dat")
        if ".dat file not found" in said or (no_data and "No such file" in said):
            cause = f"it cannot open {data_file}, which it reads from beside itself"
            return BadInputError(program, cause, "copy the .dat file from circuit_cpp with it")
        fix = "run it by hand to see what it prints, which is left out here since it can be secret"
        if number not in list(signal.Signals):
            return request.crashed(f"it failed with exit status {status}", fix)
        if number == signal.SIGILL:
            fix = "it was built for another CPU: build it on this machine"
        elif number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
            fix = f"check that {data_file} is there, whole and from the same build; else {fix}"
        cause = f"it died of {signal.Signals(number).name} ({signal.strsignal(number)})"
        return request.crashed(cause, fix)

    def _table(self) -> bytes:
        """The .dat file opens with a table of each input's hash, start and size, 64 bits each."""
        with suppress(OSError), open(f"{self._path}.dat", "rb") as file:
            return file.read(_MAX_TABLE_BYTES)
        return b""


def _input_sizes(table: bytes) -> symbols.SizeOf:
    def size_of(name: str) -> int | None:
        at = table.find(symbols.name_hash(name).to_bytes(8, "little"))
        return 0 if at < 0 else int.from_bytes(table[at + 16 : at + 24], "little")

    return size_of if table else lambda _: None


def _run(command: list[str], descriptors: list[int], file_bytes: int) -> tuple[int | None, str]:
    """Its exit status, or None if it printed too much; and the end of what it printed."""
    script = f'{_WITHOUT_CORE}; ulimit -f {file_bytes // 512} 2>&-; exec "$@"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=descriptors,
    ) as process:
        assert process.stdout
        said, total = b"", 0
        while more := process.stdout.read(_KEPT_OUTPUT_BYTES):
            said, total = (said + more)[-_KEPT_OUTPUT_BYTES:], total + len(more)
            if total > _MAX_OUTPUT_BYTES:
                process.kill()
                return None, ""
    return process.returncode, said.decode(errors="replace")
