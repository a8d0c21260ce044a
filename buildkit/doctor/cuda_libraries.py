"""CUDA's own libraries gone wrong in one process: the stub for a driver, or two runtimes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from buildkit.binary import elf, loader
from buildkit.binary.dynamic import Dynamic
from buildkit.binary.linked_code import LinkedCode
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown

DRIVER = "libcuda.so.1"
_RUNTIME = re.compile(r"libcudart(?:-\w+)?\.so\.(\d{1,3})(?:\.\d+)*")  # Wheels add a hash.
_FROM_THE_DRIVER = re.compile(r"lib(?:cuda|nvidia-ml)\.so")
# Error 34 into the register for a result, on x86-64 and on aarch64.
_RETURNS_STUB_ERROR = re.compile(rb"\xb8\x22\0\0\0|\x40\x04\x80\x52")
_LONGEST_STUB = 32


def is_stub(path: str) -> bool:
    """By its folder, or else by its `cuInit`, since people copy it."""
    if not _FROM_THE_DRIVER.match(os.path.basename(path)):
        return False
    if os.path.basename(os.path.dirname(os.path.realpath(path))) == "stubs":
        return True
    with suppress(OSError, elf.FormatError):
        library = Dynamic(elf.Elf(elf.load(path)))
        for start in library.exports.get("cuInit", ()):
            body = LinkedCode(library).body(start) if start.size <= _LONGEST_STUB else b""
            return bool(_RETURNS_STUB_ERROR.search(body))
    return False


def _stub(subject: str, who: str, path: str, route: str) -> Finding:
    how = f"through {route} " if route else ""
    message = f"{how}{who} loads {shown(path)}, the toolkit's stub: every call to the driver fails"
    folder = shown(os.path.dirname(path))
    if route in (loader.RPATH, loader.RUNPATH):
        fix = f"link with -L{folder}, and with no rpath to it"
    elif route in ("LD_LIBRARY_PATH", loader.PRELOAD):
        fix = f"take {folder} out of {route}: stubs are only for linking"
    else:
        fix = f"keep {folder} out of the rpath, LD_LIBRARY_PATH and ldconfig's folders"
    # A build machine with no GPU may put it on the search path on purpose.
    severity = WARNING if route == "LD_LIBRARY_PATH" else ERROR
    return Finding("stub-driver", severity, subject, message, fix)


def _runtimes(subject: str, who: str, majors: dict[int, str], why: list[str]) -> Iterator[Finding]:
    if len(majors) > 1:
        names = " and ".join(name for _, name in sorted(majors.items()))
        message = f"{who} gets {names} in one process, and they share no state"
        fix = f"build or install everything for one release of CUDA, such as {max(majors)}"
        yield Finding("two-runtimes", WARNING, subject, message, fix, why)


def mapped_in(pid: int, paths: list[str]) -> Iterator[Finding]:
    """`paths` are a running process's files, its program first."""
    who = f"process {pid}"
    yield from (_stub(paths[0], who, path, "") for path in paths if is_stub(path))
    matches = {path: _RUNTIME.fullmatch(os.path.basename(path)) for path in paths}
    runtimes = {path: found for path, found in matches.items() if found}
    majors = {int(found[1]): found[0] for found in runtimes.values()}
    yield from _runtimes(paths[0], who, majors, list(runtimes))


def _linked_in(item: Item) -> int | None:
    """The major version of a runtime that is linked statically, where the stamps give it."""
    found = (re.match(r"nvcc (\d{1,3})\.", unit.compiler) for unit in item.binary.units)
    major = max((int(each[1]) for each in found if each), default=None)
    return major if major and "__cudaRegisterFatBinary" in item.symbols[0].defined else None


def expected_in(item: Item, process: loader.Process, first: loader.Loaded) -> Iterator[Finding]:
    """`first` is `item` in that process."""
    majors, why, opens_driver = {}, [], [first] if item.binary.archs else []
    for file in process.files:
        if found := _RUNTIME.fullmatch(name := os.path.basename(file.path)):
            majors[int(found[1])] = found[0]
            why.append(f"{file.parent.path if file.parent else item.path} needs {name}")
            opens_driver.append(file)
    if (major := _linked_in(item)) and major not in majors:
        majors[major] = f"its own static runtime of CUDA {major}"
    yield from _runtimes(item.path, "it", majors, why)
    if not item.in_use:
        return
    drivers = [file for file in process.files if _FROM_THE_DRIVER.match(file.dynamic.soname)]
    for asker in opens_driver[-1:] if not drivers else ():  # The runtime opens it by name.
        drivers += list(process.search.candidates(DRIVER, asker))[:1]
    for file in (file for file in drivers if is_stub(file.path)):
        yield _stub(item.path, "it", os.path.normpath(file.path), file.route)
