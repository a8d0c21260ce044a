"""Makes a step's stamp from its facts, and puts it in an object."""

from __future__ import annotations

import functools

from buildkit.base import documents
from buildkit.binary import elf, notes, objects
from buildkit.freshness.system_files import by_root
from buildkit.observe.facts import Facts, named
from buildkit.observe.observer import Observation
from buildkit.project.environment import NOT_IN_STAMPS
from buildkit.project.layout import hide_home, hide_home_in, is_generated


@functools.lru_cache(maxsize=64)
def _by_folder(files: frozenset[tuple[str, str]]) -> dict[str, str]:
    folders: dict[str, list[str]] = {}
    for folder, _, leaf in sorted(hide_home(name).rpartition("/") for name, _ in files):
        folders.setdefault(folder, []).append(leaf)
    return {folder: "/".join(leaves) for folder, leaves in folders.items()}


def describe(
    seen: Observation, source: str, command: str, compiler: str, configure: Facts
) -> documents.Document:
    """The document of a stamp. `configure` is what a link can say of CMake's own inputs.

    Its digest covers what was read. It leaves out the failed probes of the system, which differ
    with PATH and the like: they decide whether a stored result applies, and change nothing in it.
    """
    sources, system = seen.inputs.sources, seen.inputs.system
    absent: dict[str, list[str]] = {}
    for folder, names in sorted(named(sources, "absent").items()):
        if not is_generated(folder):
            absent.setdefault(names, []).append(hide_home(folder))
    read = named(sources, "file").items()
    links = named(sources, "link").items()
    system_files = frozenset(named(system, "file").items())
    stamp = {
        "source": hide_home(source),
        "command": command,
        "compiler": compiler,
        "files": {hide_home(name): digest for name, digest in read if not is_generated(name)},
        "generated": {name: digest for name, digest in read if is_generated(name)},
        "absent": absent,
        "links": {hide_home(name): hide_home(to) for name, to in links if not is_generated(name)},
        "system": by_root(system_files),
        "system_files": _by_folder(system_files),
        "configure": configure,
        "tools": {hide_home(name): digest for name, digest in seen.programs.items()},
        "unknown": list(map(hide_home_in, seen.inputs.doubts)),
    }
    variables = {k: v for k, v in named(system, "env").items() if v and k not in NOT_IN_STAMPS}
    digest = documents.digest_value([stamp, variables, named(system, "host")])
    return {**{key: value for key, value in stamp.items() if value}, "digest": digest}


def stamp_object(path: str, stamp: notes.Stamp) -> bool:
    """False if the file is no relocatable object, as with PTX or a precompiled header."""
    try:
        unstamped = elf.Elf(elf.load(path))
    except elf.FormatError:
        return False
    if unstamped.type != elf.ET_REL or not unstamped.sections:
        return False
    note = notes.stamp_note(unstamped.order, stamp)
    stamped = objects.with_section(unstamped, notes.SECTION, elf.SHT_NOTE, elf.SHF_ALLOC, note)
    documents.write_bytes(path, stamped)
    return True
