"""Works out which files the dynamic loader would open for a binary, without running it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from buildkit.base import documents
from buildkit.binary import elf
from buildkit.binary.dynamic import Dynamic
from buildkit.binary.elf import Elf

RPATH, RUNPATH, PRELOAD = "its RPATH", "its RUNPATH", "LD_PRELOAD"
_MACHINE = os.uname().machine
_LIBRARY_FOLDERS = (f"lib/{_MACHINE}-linux-gnu", "lib64", "lib")


@functools.cache
def _cached_paths() -> dict[str, list[str]]:
    """The libraries in ldconfig's cache, by name. Its paths are plain strings in every format."""
    found: dict[str, list[str]] = {}
    with suppress(OSError):
        for text in re.findall(rb"/[ -~]+(?=\0)", documents.read_bytes("/etc/ld.so.cache")):
            found.setdefault(os.path.basename(os.fsdecode(text)), []).append(os.fsdecode(text))
    return found


def _expanded(text: str, origin: str) -> list[str]:
    """What $LIB stands for differs between distributions, so each value is tried."""
    spelled = [text]
    for name, values in (("LIB", _LIBRARY_FOLDERS), ("PLATFORM", [_MACHINE]), ("ORIGIN", [origin])):
        token = re.compile(rf"\${name}\b|\$\{{{name}\}}")
        spelled = [value.join(token.split(each)) for each in spelled for value in values]
    return list(dict.fromkeys(spelled))


@dataclass(eq=False)
class Loaded:
    """One file in a process. `path` is as the loader spelled it, so `$ORIGIN` is its folder."""

    path: str
    dynamic: Dynamic
    route: str = ""  # What led to it.
    parent: Loaded | None = None  # What first asked for it.
    needs: dict[str, Loaded | None] = field(default_factory=dict)  # None if it is not found.

    @functools.cached_property
    def real(self) -> str:
        return os.path.realpath(self.path)

    def _folders(self, tag: int) -> list[str]:
        listed = [f for text in self.dynamic.binary.dynamic_strings(tag) for f in text.split(":")]
        return [each for f in listed if f for each in _expanded(f, os.path.dirname(self.path))]

    @functools.cached_property
    def runpath(self) -> list[str]:
        return self._folders(elf.DT_RUNPATH)

    @functools.cached_property
    def rpath(self) -> list[str]:
        """Unlike RUNPATH, it also serves the libraries below."""
        own = [] if self.runpath else self._folders(elf.DT_RPATH)
        return own + (self.parent.rpath if self.parent else [])

    @property
    def scope(self) -> list[Loaded]:
        """Itself and all that it needs, in the order in which symbols are looked up."""
        found = [self]
        for each in found:
            found += [n for n in dict.fromkeys(each.needs.values()) if n and n not in found]
        return found


class Search:
    """The loader's search under one environment. `files` keeps each file read, by real path."""

    def __init__(
        self, environment: Mapping[str, str], files: dict[str, Dynamic | None] | None = None
    ) -> None:
        self.environment, self._files = environment, {} if files is None else files

    def read(self, path: str) -> Dynamic | None:
        if not os.path.isfile(path):
            return None
        if (real := os.path.realpath(path)) not in self._files:
            self._files[real] = None
            with suppress(OSError, elf.FormatError):
                self._files[real] = Dynamic(Elf(elf.load(real)))
        return self._files[real]

    def _places(self, name: str, asker: Loaded) -> Iterator[tuple[str, str]]:
        folder = os.path.dirname(asker.path)
        if "/" in name:
            yield from (
                (os.path.join(folder, each), "its path") for each in _expanded(name, folder)
            )
            return
        listed = self.environment.get("LD_LIBRARY_PATH", "")
        routes = {
            RPATH: [] if asker.runpath else asker.rpath,
            "LD_LIBRARY_PATH": re.split("[:;]", listed) if listed else [],
            RUNPATH: asker.runpath,
        }
        for route, folders in routes.items():
            yield from ((os.path.join(folder, name), route) for folder in folders)
        yield from ((each, "ldconfig's cache") for each in _cached_paths().get(name, ()))
        for folder in _LIBRARY_FOLDERS:
            yield from ((f"{top}/{folder}/{name}", "the system's folders") for top in ("", "/usr"))

    def candidates(self, name: str, asker: Loaded) -> Iterator[Loaded]:
        """Every file that could be `asker`'s library `name`. The first one wins."""
        wanted = asker.dynamic.binary
        for path, route in self._places(name, asker):
            found = self.read(path)
            if found and (found.binary.wide, found.binary.header[1]) == (
                wanted.wide,
                wanted.header[1],
            ):
                yield Loaded(os.path.join(os.getcwd(), path), found, route, asker)


class Process:
    """The files that one process would hold. A name that is loaded once is never sought again."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.files: list[Loaded] = []
        self.shared: list[Loaded] = []  # Those whose symbols all can use, in order.
        self._known: dict[str, Loaded] = {}  # By name and by real path.

    def _admit(self, found: Loaded, name: str = "") -> Loaded:
        if found.real not in self._known:
            self.files.append(found)
        found = self._known.setdefault(found.real, found)
        for each in filter(None, (name, found.dynamic.soname)):
            self._known.setdefault(each, found)
        return found

    def load(
        self,
        first: Loaded,
        is_shared: bool = False,
        preloads: Sequence[str] = (),
        elsewhere: Callable[[str], Loaded | None] = lambda _: None,
    ) -> Loaded:
        """`elsewhere` gives a library that the search misses and that was loaded beforehand."""
        at = len(self.files)
        first = self._admit(first)
        while at < len(self.files):
            asker = self.files[at]
            for name in (*(preloads if asker is first else ()), *asker.dynamic.needed):
                found = self._known.get(name) or next(self.search.candidates(name, asker), None)
                if found and name in preloads:
                    found.route = PRELOAD
                if found := found or elsewhere(name):
                    asker.needs[name] = self._admit(found, name)
                elif name in asker.dynamic.needed:
                    asker.needs[name] = None
            at += 1
        if is_shared:
            self.shared += [each for each in first.scope if each not in self.shared]
        return first

    def start(self, path: str) -> Loaded | None:
        """Loads a program. None if it cannot be read."""
        dynamic = self.search.read(path)
        preloads = self.search.environment.get(PRELOAD, "").replace(":", " ").split()
        return (
            self.load(Loaded(os.path.realpath(path), dynamic), True, preloads) if dynamic else None
        )


def resolve(
    name: str, binary: Elf, path: str, environment: Mapping[str, str]
) -> tuple[str, str] | None:
    """The file that `binary`, at `path`, gets for the library `name`, and what led to it."""
    asker = Loaded(os.path.realpath(path), Dynamic(binary))
    found = next(Search(environment).candidates(name, asker), None)
    return (os.path.abspath(found.path), found.route) if found else None
