"""Works out which file the dynamic loader would open for a library, without running it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from buildkit.base import documents
from buildkit.binary import elf
from buildkit.binary.elf import Elf


@functools.cache
def _cached_paths() -> dict[str, list[str]]:
    """The libraries in ldconfig's cache, by name. Its paths are plain strings in every format."""
    found: dict[str, list[str]] = {}
    with suppress(OSError):
        for text in re.findall(rb"/[ -~]+(?=\0)", documents.read_bytes("/etc/ld.so.cache")):
            found.setdefault(os.path.basename(os.fsdecode(text)), []).append(os.fsdecode(text))
    return found


def _own_folders(binary: Elf, tag: int, path: str) -> list[str]:
    origin = os.path.dirname(os.path.realpath(path))
    folders = [folder for text in binary.dynamic_strings(tag) for folder in text.split(":")]
    return [f.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for f in folders if f]


def _candidates(
    name: str, binary: Elf, path: str, environment: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    if "/" in name:
        yield os.path.join(os.path.dirname(path), name), "its path"
        return
    runpath = _own_folders(binary, elf.DT_RUNPATH, path)
    listed = environment.get("LD_LIBRARY_PATH", "")
    routes = {
        "its RPATH": [] if runpath else _own_folders(binary, elf.DT_RPATH, path),
        "LD_LIBRARY_PATH": re.split("[:;]", listed) if listed else [],
        "its RUNPATH": runpath,
    }
    for route, folders in routes.items():
        yield from ((os.path.join(folder, name), route) for folder in folders)
    yield from ((each, "ldconfig's cache") for each in _cached_paths().get(name, ()))
    for folder in (f"lib/{os.uname().machine}-linux-gnu", "lib64", "lib"):
        yield from ((f"{top}/{folder}/{name}", "the system's folders") for top in ("", "/usr"))


def resolve(
    name: str, binary: Elf, path: str, environment: Mapping[str, str]
) -> tuple[str, str] | None:
    """The file that `binary`, at `path`, gets for the library `name`, and what led to it."""
    for candidate, route in _candidates(name, binary, path, environment):
        with suppress(OSError, elf.FormatError):
            library = Elf(elf.load(candidate))
            if (library.wide, library.header[1]) == (binary.wide, binary.header[1]):
                return os.path.abspath(candidate), route
    return None
