"""Gives paths names that are the same in every copy of a project.

src/a.cu           in the project (../common/a.h when reached from it through "..")
<build>/config.h   in the work tree
<python>/lib/...   in the virtual environment that buildkit runs in
<packages>/torch   in a Python package that an extension is built with, wherever it is installed
/usr/include/a.h   anywhere else
"""

from __future__ import annotations

import os
import stat
import sys

BUILD, PYTHON, PACKAGES = "<build>", "<python>", "<packages>"
TREES, STATE = ".buildkit", ".buildkit-state"  # In a project, and our notes in a work tree.
_HOMES: dict[str | None, list[str]] = {}
_OWN_PACKAGES = f"{sys.prefix}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_generated(name: str) -> bool:
    return name.startswith(BUILD)


def is_in_project(name: str) -> bool:
    return not name.startswith(("/", "<", "~"))


def tidy(path: str) -> str:
    """`path` without "." and "..", except where a link makes ".." mean something else."""
    if "/." not in path and "//" not in path and path[-1] != "/":
        return path
    if "/.." not in path:
        return "/" + os.path.normpath(path).lstrip("/")
    parts: list[str] = []
    for part in path.split("/"):
        if part == ".." and (not parts or (parts[-1] != ".." and _is_real_folder(parts))):
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def _is_real_folder(parts: list[str]) -> bool:
    try:
        return stat.S_ISDIR(os.lstat("/" + "/".join(parts)).st_mode)
    except OSError:
        return False


def hide_home(name: str) -> str:
    """For names that go into binaries."""
    for home in _homes():
        if is_within(name, home):
            return "~/" + (name[len(home) + 1 :] or ".")
    return name


def hide_home_in(text: str) -> str:
    for home in _homes():
        text = text.replace(home + "/", "~/")
    return text


def _homes() -> list[str]:
    """The home folder as it is spelled, and as a tool that resolves links sees it."""
    if (setting := os.environ.get("HOME")) not in _HOMES:
        both = [spelled := os.path.expanduser("~"), os.path.realpath(spelled)]
        _HOMES[setting] = both if spelled.startswith("/") and "/" not in both else []
    return _HOMES[setting]


class Layout:
    """`root` and `tree` are absolute and free of links. A foreign build may have no tree.

    `aliases` maps more names to folders. The three together are all that a name's path rests on.
    """

    idle: frozenset[str] = frozenset()  # Names of include folders that offer no header.

    def __init__(
        self, root: str, tree: str | None = None, aliases: dict[str, str] | None = None
    ) -> None:
        self.root = root
        self.tree = tree if tree != root else None
        self.aliases = aliases or {}
        self.spellings: dict[str, str] = {}  # Names to the relative paths that a command uses.
        self._anchors = {"": root}
        if self.tree:
            self._anchors[BUILD] = self.tree
        if sys.prefix not in (sys.base_prefix, root):
            self._anchors[PYTHON] = sys.prefix
        anchors = {**self._anchors, **self.aliases}
        self._innermost_first = sorted(anchors.items(), key=lambda pair: -len(pair[1]))

    @property
    def folders(self) -> list[str | None]:
        """Where this copy of the project is, and whatever else has been given a name."""
        return [self.root, self.tree, *self.aliases.values()]

    def name(self, path: str, tidied: str | None = None) -> str:
        """The name of an absolute path. Pass `tidy(path)` if it is at hand."""
        tidied = tidied or tidy(path)
        for label, folder in self._innermost_first:
            if tidied.startswith(folder) and is_within(tidied, folder):
                rest = tidied[len(folder) :].lstrip("/")
                if label:
                    return f"{label}/{rest}" if rest else label
                return (rest or ".") if is_in_project(rest) else "./" + rest
        if is_within(path, self.root) or (self.tree and is_within(path, self.tree)):
            # Reached from the project, so another copy of the project would reach another file.
            kept = tidied.find("/../")
            head, tail = (tidied, "") if kept < 0 else (tidied[:kept], tidied[kept:])
            return os.path.relpath(head, self.root) + tail
        return tidied

    def path(self, name: str) -> str:
        first = name[:1]
        if first == "/":
            return name
        if first == "<":
            for alias, folder in self.aliases.items():
                if is_within(name, alias):
                    return folder + name[len(alias) :]
            label, slash, rest = name.partition("/")
            if label == PACKAGES:
                return _OWN_PACKAGES + slash + rest
            return self._anchors.get(label, "/nonexistent") + slash + rest
        if first == "~" and name[1:2] == "/":
            return os.path.expanduser(name)
        return self.root if name == "." else f"{self.root}/{name}"

    def portable(self, argument: str) -> str:
        """A path from a command line, as spelled, with only its leading folder replaced."""
        for label, folder in (*self.spellings.items(), *self._innermost_first):
            if is_within(argument, folder):
                return (label or "<root>") + argument[len(folder) :]
        return argument

    def mentioned_in(self, data: bytes) -> bool:
        """Whether `data` spells out where this copy of the project is."""
        return any(os.fsencode(folder) in data for folder in self.folders if folder)
