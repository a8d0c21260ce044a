"""Notices a changed default that a configured tree will never take up.

CMake and Meson copy defaults into the tree at its first configure, and from then on treat them as
the user's choices. The defaults are read here from the text of the build files, which is a guess:
so it can only make a verdict "unknown".
"""

from __future__ import annotations

import re

from buildkit.project.foreign_files import text_of

_OPTION = re.compile(r"""(?i)\boption\s*\(\s*(\w+)\s+"(?:[^"\\]|\\.)*"\s*([^()]*)\)""")
_CACHED = re.compile(
    r"""(?i)\bset\s*\(\s*(\w+)\s+([^()]*?)\s+CACHE\s+(?!INTERNAL)(?![^()]*FORCE)"""
)
_INITIAL = re.compile(r"(?i)\b(?:set|APPEND)\s*\(?\s*(CMAKE_\w+_FLAGS\w*)_INIT\s+([^()]*)\)")
_MESON = re.compile(r"default_options\s*:\s*[\[{]([^\]}]*)")


def defaults(tree: str, files: list[str]) -> dict[str, list[str]]:
    """By name: the default as the files spell it, and the value that the tree holds."""
    cache = dict(re.findall(r"(?m)^(\w+):\w+=(.*)", text_of(f"{tree}/CMakeCache.txt")))
    found: dict[str, list[str]] = {}
    for path in sorted(files):
        text = re.sub(r"(?m)^\s*#.*", "", text_of(path))
        if path.endswith("/meson.build"):
            pairs = [
                ("default_options", each) for each in _MESON.findall(text.partition("\n)")[0])[:1]
            ]
        else:
            pairs = [pair for form in (_OPTION, _CACHED, _INITIAL) for pair in form.findall(text)]
        for name, value in pairs:
            entry = found.setdefault(name, ["", cache.get(name, "")])
            entry[0] = " ".join([*entry[0].split(), *value.replace('"', "").split()])
    return found


def doubts(tree: str, first: dict[str, list[str]], now: dict[str, list[str]]) -> list[str]:
    """`first` has the defaults that the tree's values came from, and is brought up to date."""
    found = []
    for name, (default, held) in now.items():
        known = first.get(name, ["", held] if first and name.endswith("_FLAGS") else None)
        if known and known[0] != default and known[1] == held != default:
            again = "meson setup --wipe" if name == "default_options" else "cmake --fresh"
            found.append(
                f"the default of {name} changed, but {tree} keeps the old value; "
                f"`buildkit run -- {again} …` takes the new one"
            )
        else:
            first[name] = [default, held]
    first.setdefault("", ["", ""])
    return found
