"""Makes uv build a project again. It keeps wheels, and does not compare them with the sources.

It goes by the ctime of a project's pyproject.toml and setup.py, unless `cache-keys` says otherwise.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from buildkit.project.own_files import own_files
from buildkit.project.suffixes import UNITS

_CACHE_KEYS = ("pyproject.toml", "setup.py")
_COMPILED = (*UNITS, ".pyx", ".rs")
_INSTALLING = ("install", "sync", "run")
_PYTHON = re.compile(r"python[\d.]*")


def decides_a_native_build(program: str, path: str) -> bool:
    """Whether `program` asks about this file to learn if a project's wheel is up to date."""
    folder, name = os.path.split(path)
    if program != "uv" or name not in _CACHE_KEYS or not os.path.isfile(path):
        return False
    return any(each.endswith(_COMPILED) for each in own_files(folder))


def reinstalling(words: list[str], package: Callable[[], str]) -> list[str]:
    """The command, told to build `package` again whatever its `cache-keys` are."""
    is_module = bool(_PYTHON.fullmatch(os.path.basename(words[0]))) and words[1:3] == ["-m", "uv"]
    verb = next((at for at, word in enumerate(words) if word in _INSTALLING), 0)
    if not verb or not (is_module or os.path.basename(words[0]) == "uv"):
        return words
    if not {"tool", "python"}.isdisjoint(words[1:verb]) or not (name := package()):
        return words
    return [*words[: verb + 1], "--reinstall-package", name, *words[verb + 1 :]]
