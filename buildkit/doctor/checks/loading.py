"""Will it load? Libraries that the loader cannot find or takes from the wrong place."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from buildkit.binary import loader
from buildkit.binary.contents import read_if_binary
from buildkit.binary.loader import Loaded
from buildkit.doctor import cuda_libraries, interposition, unresolved
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, NOTE, PROGRAM, WARNING, Finding
from buildkit.doctor.loads import BY_PACKAGE, Load, Loads, is_system
from buildkit.doctor.model import Item, shell
from buildkit.doctor.text import shown
from buildkit.tools import torch


def _other_release(load: Load, name: str) -> str | None:
    """The environment's own file, where it has the library under another number."""
    stem, is_numbered, _ = name.partition(".so.")
    offered = load.python.libraries.items() if load.python and is_numbered else ()
    return next((path for each, path in offered if each.startswith(stem + ".so.")), None)


def _missing(examination: Examination, load: Load, asker: Loaded, name: str) -> Finding | None:
    item = load.item
    message = f"{load.called(asker)} needs {name}, which the loader does not find"
    is_driver = name.startswith(("libcuda.", "libnvidia"))  # A build machine need not have it.
    fix = (
        f"install {name} or add its folder to LD_LIBRARY_PATH; or build with this machine's version"
    )
    if own := examination.links.expected(item, name):
        folder = shell(os.path.dirname(own.path))
        severity, fix = WARNING, f"link with -Wl,-rpath,{folder}, or set LD_LIBRARY_PATH={folder}"
    elif item.kind == PROGRAM:
        severity = WARNING if is_driver or item.crates else ERROR
    elif load.is_running or not (load.python or name.startswith("libcudart")):
        return None  # A library's needs may be met by whatever loads it.
    elif load.python and (other := _other_release(load, name)):
        message += f"; {load.python.owner_of(other)} has {os.path.basename(other)}"
        severity, fix = WARNING, unresolved.rebuild_fix(load)
    elif load.is_strangers:
        return None
    elif load.python and torch.is_needed_by([name]):
        message += f": {shown(load.python.packages)} has no torch that brings it"
        severity, fix = WARNING, "install the torch that it was built with, or name its environment"
    else:
        severity = NOTE if is_driver else WARNING
    return Finding("missing-library", severity, item.path, message, fix)


def _wrong(load: Load, asker: Loaded, found: Loaded, better: str, severity: str) -> Finding:
    path, route = shown(os.path.normpath(found.path)), found.route
    message = f"through {route} {load.called(asker)} loads {path}, not {shown(better)}"
    fix = f"remove {path}, or put {shown(os.path.dirname(better))} first in {route}"
    if route == loader.PRELOAD:
        fix = f"take {path} out of {route}"
    return Finding("wrong-library", severity, load.item.path, message, fix)


def _release(file: Loaded) -> list[int]:
    return [int(each) for each in re.findall(r"\.(\d{1,9})", file.real.rpartition(".so")[2])]


def _displaced(
    examination: Examination, load: Load, asker: Loaded, name: str, found: Loaded
) -> Finding | None:
    """The project's own build should win, and else the release that the binary points to."""
    if found.route == BY_PACKAGE or load.is_strangers:
        return None
    own = (
        examination.links.expected(load.item, name)
        if asker.real in examination.survey.items
        else None
    )
    if own:
        binary = read_if_binary(found.real) if found.real != own.path else None
        if binary and Item(found.real, binary, own.build).content != own.content:
            return _wrong(load, asker, found, own.path, ERROR)
    elif found.route == "LD_LIBRARY_PATH" and len(_release(found)) > 1:
        for later in load.process.search.candidates(name, asker):
            if later.route == loader.RUNPATH and _release(later) > _release(found):
                return _wrong(load, asker, found, later.real, WARNING)
    return None


def _libraries(examination: Examination, load: Load) -> Iterator[Finding | None]:
    for asker in load.first.scope:
        for name, found in asker.needs.items():
            if found is None:
                yield _missing(examination, load, asker, name)
            elif not is_system(asker) or asker is load.first:
                yield _displaced(examination, load, asker, name, found)


def check(examination: Examination) -> Iterator[Finding]:
    symbols, clashes = unresolved.Symbols(examination), interposition.Clashes(examination)
    for load in Loads(examination):
        with examination.survey.reading(load.item.path):
            yield from filter(None, _libraries(examination, load))
            yield from symbols.check(load)
            yield from clashes.check(load)
            if not load.is_running:  # What a process holds is checked as it is.
                yield from cuda_libraries.expected_in(load.item, load.process, load.first)
