"""Puts signals' names into errors, from the .sym file that `circom --sym` writes.

A line of it is `signal,wire,component,main.name`. The main component's outputs and inputs come
first. A file that is missing or unreadable only leaves an error with fewer names.
"""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from prover import _input_files
from prover._circom.inputs import Signals
from prover._errors import BadInputError

_MAX_LINE = 4096
_MAX_NAMES = 8
_MAX_OUTPUTS = 1 << 16
_LINE = re.compile(r"\d{1,20},(-?\d{1,20}),-?\d+,(main\.\S+)\s*")
_WIRES = re.compile(r"(?<=reads wires )\d+(?:, \d+)*")

# How many values an input of this name takes: 0 if there is none, None if that cannot be told.
ANY_SIZE = -1  # There is one, of a size that cannot be told.
SizeOf = Callable[[str], int | None]


_given: str | None = None


def use(path: str) -> None:
    """For `prover prove --sym`, whose process has one circuit."""
    global _given
    if _input_files.peek(path) is None or not next(_entries(path), None):
        cause = "it is not a .sym file, whose lines are like 1,1,0,main.out"
        raise BadInputError(path, cause, "give the file that `circom --sym` writes")
    _given = path


def for_file(path: str | None) -> str | None:
    """The .sym that goes with a generator or an .r1cs."""
    return _given or (path and beside(path))


def beside(path: str) -> str | None:
    """Where circom puts it: beside circuit.r1cs, and above circuit_js and circuit_cpp."""
    folder, name = os.path.split(os.path.abspath(path))
    stem = name.removesuffix(".wasm").removesuffix(".r1cs")
    places = (os.path.join(each, f"{stem}.sym") for each in (folder, os.path.dirname(folder)))
    return next(filter(os.path.isfile, places), None)


def name_hash(name: str) -> int:
    """FNV-1a, by which circom's programs know their inputs."""
    value = 0xCBF29CE484222325
    for byte in name.encode(errors="replace"):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def _entries(path: str | None) -> Iterator[tuple[int, str]]:
    """Each signal's wire and name, up to the first line that is not a .sym's."""
    if path:
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            while match := _LINE.fullmatch(file.readline(_MAX_LINE)):
                yield int(match[1]), match[2]


def with_wire_names(cause: str, path: str | None) -> str:
    """Adds the names to a broken constraint's `reads wires 3, 5`."""
    if not (listed := _WIRES.search(cause)):
        return cause
    wires, names = [int(each) for each in listed[0].split(", ")], {}
    for wire, name in _entries(path):
        if wire in wires:
            names[wire] = f"{wire} ({name:.120})"
            if len(names) == len(wires):
                break
    named = ", ".join(names.get(wire, str(wire)) for wire in wires)
    return cause[: listed.start()] + named + cause[listed.end() :]


def _missing(signals: Signals, size_of: SizeOf, path: str | None) -> list[str]:
    """The inputs that no given name covers. A bus may be given whole, or field by field."""
    begun = {name[: cut.start()] for name in signals for cut in re.finditer(r"[.\[]", name)}
    missing: dict[str, None] = {}
    among_inputs = False
    for index, (_, full_name) in enumerate(_entries(path)):
        name = full_name.removeprefix("main.")
        forms = [name[: cut.start()] for cut in re.finditer(r"[.\[]|$", name)]
        if not any(signals.get(form) for form in forms):
            inputs = [form for form in forms if size_of(form)]
            if not inputs:
                if among_inputs or index > _MAX_OUTPUTS:
                    break
                continue
            missing[next((form for form in inputs if form not in begun), inputs[-1])] = None
        among_inputs = True
    return list(missing)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(f"{name:.80}" for name in names[:_MAX_NAMES]) + more


def misfit(
    subject: str, program: str, signals: Signals, size_of: SizeOf, sym: str | None, otherwise: str
) -> BadInputError:
    """Why inputs do not fit a program: by name where that can be told, else `otherwise`."""
    fix = "give every input signal of the circuit, and no other"
    sizes = {name: size_of(name) for name in signals}
    missing = _missing(signals, size_of, sym)
    unknown = [name for name, size in sizes.items() if size == 0 and signals[name]]
    uneven = [
        name for name, size in sizes.items() if (size or 0) > 0 and size != len(signals[name])
    ]
    if unknown:
        cause = f"there is no input named {_listed(unknown)}"
        if close := difflib.get_close_matches(unknown[0][:80], missing, 1):
            fix = f"did you mean {close[0]}?"
        elif missing:
            cause += f", and it lacks {_listed(missing)}"
    elif uneven:
        name, size = uneven[0], sizes[uneven[0]]
        cause = f"{name:.80} takes {size} value{'s' * (size != 1)}, not {len(signals[name])}"
    elif missing:
        cause = f"it lacks {_listed(missing)}"
    else:
        cause = otherwise
        if not sym:
            fix += "; with the .sym file of `circom --sym` at hand, a missing one is named"
    return BadInputError(subject, f"it does not fit {program}: {cause}", fix)
