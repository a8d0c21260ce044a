"""Reads a build command: where it builds, and whether it is one that has run before."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping

from buildkit.base import documents
from buildkit.observe.steps import Command
from buildkit.project import environment as variables
from buildkit.project.root import cmake_source, find_root
from buildkit.store.journal import Journal
from buildkit.tools import planners

_FOLDER_OPTION = re.compile(r"\0(?:-C|--directory|--build|--manifest-path)[\0=]?([^\0]+)")


def project_root(words: list[str]) -> str:
    """That of the folder where it builds, or of the project that pip is given."""
    is_pip = not {"pip", "pip3", "uv", "build"}.isdisjoint(map(os.path.basename, words[:3]))
    is_pip &= (
        os.path.basename(words[0]) != "cargo" and "--build" not in words and "-C" not in words[:2]
    )
    named = [] if is_pip else _FOLDER_OPTION.findall("\0".join(words))
    named = [name.removesuffix("Cargo.toml") or "." for name in named]
    for word in words[1:] if is_pip else ():
        project = word.partition("[")[0]
        if any(os.path.isfile(f"{project}/{name}") for name in ("pyproject.toml", "setup.py")):
            named.append(project)
    folder = os.path.realpath(next((name for name in named if os.path.isdir(name)), "."))
    return find_root(cmake_source(folder) or _meson_source(folder) or folder)


def _meson_source(tree: str) -> str | None:
    try:
        info = documents.decode(documents.read_bytes(f"{tree}/meson-info/meson-info.json"))
        return str(info["directories"]["source"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def identify(
    journal: Journal, words: list[str], environment: Mapping[str, str]
) -> tuple[str, Command]:
    """Its id covers the environment too, and its key does not."""
    key = documents.digest_value([os.getcwd(), planners.without_pace(words)])[:24]
    table = journal.add_table(variables.digests_of_each(environment))
    command_id = documents.digest_value([key, table])[:12]
    known = journal.commands.get(command_id, {})
    return command_id, {
        "key": key,
        "words": words,
        "cwd": os.getcwd(),
        "variables": table,
        "settings": {name: environment[name] for name in variables.for_compilers(environment)},
        "products": known.get("products", []),
        "kept": sorted(
            {p for c in journal.commands.values() if c["key"] == key for p in c["kept"]}
        ),
        "time": time.time(),
    }
