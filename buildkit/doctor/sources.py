"""A project's source files, and a reading of their #include lines for builds that left no list."""

from __future__ import annotations

import os
import re
from functools import cached_property

from buildkit.binary import elf
from buildkit.project.foreign_files import text_of
from buildkit.project.suffixes import C_FAMILY
from buildkit.tools import cargo

_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)')
_COMMENTED_OUT = re.compile(r"(?ms)/\*.*?\*/|^#[ \t]*if 0\b.*?^#[ \t]*(?:else|elif|endif)")
TOO_WIDE = ("/", "/tmp", "/usr", os.path.expanduser("~"))  # To be one project.
NEVER_ENTERED = frozenset(("node_modules", "__pycache__", "site-packages", "dist-packages"))


def nearest(paths: list[str], to: str) -> list[str]:
    """Those that share the most folders with `to`."""
    depths = [os.path.commonpath([path, to]).count("/") for path in paths]
    deepest = max(depths, default=0)
    return [path for path, depth in zip(paths, depths, strict=True) if depth == deepest]


class Sources:
    def __init__(self, root: str) -> None:
        self.root = root
        self._includes: dict[str, list[str]] = {}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """C-family files and Cargo manifests, outside build folders and environments."""
        found: dict[str, list[str]] = {}
        for folder, folders, names in () if self.root in TOO_WIDE else os.walk(self.root):
            is_output = not {"CMakeCache.txt", "pyvenv.cfg", "conda-meta"}.isdisjoint(
                names + folders
            )
            if folder != self.root and (is_output or cargo.is_target(folder)):
                folders[:] = names[:] = []
            hidden = {"CMakeFiles", *NEVER_ENTERED}
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in hidden)
            for name in names:
                if name.endswith(C_FAMILY) or name == "Cargo.toml":
                    found.setdefault(name, []).append(f"{folder}/{name}")
        return found

    @cached_property
    def cuda_files(self) -> list[str]:
        return sorted(
            p for name, paths in self.by_name.items() if name[-3:] == ".cu" for p in paths
        )

    def named(self, name: str) -> list[str]:
        """The files that a binary may mean by `name`; nvcc also compiles other endings as CUDA."""
        stem = name.removesuffix(".cu")
        others = [stem + ending for ending in (".cpp", ".cc", ".cxx") if stem != name]
        return next((self.by_name[each] for each in (name, *others) if each in self.by_name), [])

    def with_headers(self, source: str) -> list[str]:
        ordered, seen = [source], {source}
        for path in ordered:
            if path not in self._includes:
                text = _COMMENTED_OUT.sub("", text_of(path))
                found = (self._resolve(path, *match) for match in _INCLUDE.findall(text))
                self._includes[path] = [each for each in found if each]
            ordered += [each for each in dict.fromkeys(self._includes[path]) if each not in seen]
            seen.update(self._includes[path])
        return ordered

    def _resolve(self, includer: str, quoted: str, angled: str) -> str | None:
        """A header that could be either of two files is left out."""
        beside = os.path.normpath(os.path.join(os.path.dirname(includer), quoted))
        if quoted and os.path.isfile(beside):
            return beside
        if angled and os.path.exists(f"/usr/include/{angled}"):
            return None
        name = re.sub(r"^(?:\.\.?/)+", "", quoted or angled)
        same_name = self.by_name.get(os.path.basename(name), [])
        found = nearest([path for path in same_name if path.endswith("/" + name)], includer)
        return found[0] if len(found) == 1 else None

    @cached_property
    def _index(self) -> tuple[str, elf.Bytes]:
        folder = self.root
        while folder != "/" and not os.path.exists(f"{folder}/.git"):
            folder = os.path.dirname(folder)
        elsewhere = text_of(f"{folder}/.git").removeprefix("gitdir: ").strip()
        try:
            return folder, elf.load(os.path.join(folder, elsewhere or ".git", "index"))
        except (OSError, ValueError):
            return folder, b""

    def is_committed(self, path: str) -> bool:
        """Whether git's index lists `path`. It is searched, since git itself may run hooks."""
        top, index = self._index
        name = os.fsencode(os.path.relpath(path, top))
        if index[4:8] == b"\0\0\0\4":  # This version shortens paths; err towards "committed".
            return index.find(os.path.basename(name)[-4:] + b"\0") >= 0
        return index.find(min(len(name), 0xFFF).to_bytes(2, "big") + name + b"\0") >= 0
