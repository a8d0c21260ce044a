"""The weaker evidence for binaries with no stamps: their likely sources, and those files' dates."""

from __future__ import annotations

import os

from buildkit.binary import notes
from buildkit.binary.symbols import Symbols
from buildkit.compile import depfiles
from buildkit.doctor.findings import OBJECT
from buildkit.doctor.model import Item
from buildkit.doctor.sources import Sources, nearest
from buildkit.doctor.survey import Survey
from buildkit.doctor.text import shown
from buildkit.observe.facts import Reason
from buildkit.project.foreign_files import modified, text_of
from buildkit.project.layout import is_within
from buildkit.project.suffixes import C_FAMILY, DEVICE_CODE, UNITS


def newer_than(date: int, paths: list[str], what: str = "it") -> list[Reason]:
    return [
        Reason("changed", path, f"{shown(path)} is newer than {what} (going by dates)")
        for path in dict.fromkeys(paths)
        if modified(path) > date
    ]


def _names(item: Item, table: Symbols) -> list[str]:
    """The base names of the sources that no stamp speaks for."""
    if not item.is_linked and notes.read(table.binary)[0]:
        return []
    stamped = {os.path.splitext(os.path.basename(u.source))[0] for u in item.binary.units}
    names = [name for name in table.source_names if name.endswith(UNITS)]
    return [n for n in names if not item.is_linked or os.path.splitext(n)[0] not in stamped]


def _pick(sources: Sources, name: str, home: str, hints: list[str]) -> list[str]:
    """Of several files of one name, the one that the build names, or else the one nearest to it."""
    paths = sources.named(name)
    hinted = [path for path in paths if any(is_within(path, hint) for hint in hints)]
    found = nearest(hinted or paths, home)
    if len(found) > 1:
        script = text_of(f"{home}/build.rs")
        found = [path for path in found if f'"{os.path.relpath(path, home)}"' in script] or found
    return found if len(found) == 1 else []


def _compilers_list(item: Item) -> list[str]:
    """What the compiler said that an object read, if the build kept that."""
    folder = item.rule.folder if item.rule else item.build.folder
    for path in (item.path + ".d", os.path.splitext(item.path)[0] + ".d"):
        if words := depfiles.prerequisites(text_of(path)):
            return [os.path.normpath(os.path.join(folder, word)) for word in words]
    is_complete = item.rule and item.build.plan and item.build.plan.tracks_flags
    watched = item.rule.watched if item.rule and is_complete else []
    return watched if sum(path.endswith(C_FAMILY) for path in watched) > 1 else []


def likely_inputs(survey: Survey, item: Item, covered: set[str]) -> list[str]:
    """The files that the unstamped code in `item` was probably compiled from.

    `covered` has the base names of sources that reach it through another item.
    """
    if item.kind == OBJECT and not item.binary.stamps and (listed := _compilers_list(item)):
        return listed
    package = item.script.package_folder if item.script else None
    is_inside = package is None or is_within(package, item.build.root)
    sources = survey.sources(item.build.root if is_inside or package is None else package)
    hints = item.script.watched if item.script else item.rule.watched if item.rule else []
    units = [
        path for path in hints if path.endswith(UNITS) and item.rule and not item.binary.stamps
    ]
    home = package or os.path.dirname(item.path)
    tables = [] if item.crates else item.symbols  # Its native code comes through its libraries.
    for name in dict.fromkeys(name for table in tables for name in _names(item, table)):
        if name not in covered:
            units += _pick(sources, name, home, hints)
    for run in (crate for crate in item.crates if crate.is_script_run and crate.package_folder):
        embedded = (path for path in run.products if path.endswith(DEVICE_CODE))
        for stem in (os.path.splitext(os.path.basename(path))[0] for path in embedded):
            units += _pick(sources, stem + ".cu", run.package_folder or home, run.watched)
    return list(dict.fromkeys(path for unit in units for path in sources.with_headers(unit)))
