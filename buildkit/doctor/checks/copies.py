"""Several copies of one library: which is in which program, and which in none."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ARCHIVE, NOTE, SHARED, Finding
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown
from buildkit.project.foreign_files import files_under


def _size(item: Item) -> str:
    """Of all that the build script left with it."""
    paths = files_under(item.script.out) if item.script else [item.binary.path]
    size = float(sum(os.lstat(path).st_size for path in paths))
    for unit in ("KiB", "MiB", "GiB"):
        if (size := size / 1024) < 1024 or unit == "GiB":
            break
    return f"{size:.1f} {unit}"


def _whereabouts(examination: Examination, item: Item) -> str:
    programs = ", ".join(shown(each.path) for each in examination.links.programs_with(item))
    return f"{shown(item.path)} is in {programs or 'no program'}"


def check(examination: Examination) -> Iterator[Finding]:
    by_name: dict[str, list[Item]] = {}
    for item in examination.listed:
        if item.kind in (ARCHIVE, SHARED):
            by_name.setdefault(item.name, []).append(item)
    for name, copies in by_name.items():
        linked = [item for item in copies if examination.links.programs_with(item)]
        where = [_whereabouts(examination, item) for item in linked]
        for item in copies:
            if item not in linked and (not item.in_use if item.script else linked):
                features = ", ".join(item.script.features) or "none" if item.script else ""
                origin = f"; features: {features}" if features else ""
                message = f"this copy ({_size(item)}{origin}) is in no program"
                fix = (
                    "buildkit doctor --fix"
                    if item.script and linked
                    else "remove it if it is unwanted"
                )
                yield Finding("unlinked-copy", NOTE, item.path, message, fix, where)
        profiles = {
            program.build.folder for i in linked for program in examination.links.programs_with(i)
        }
        if len(linked) > len(profiles) and len({item.content for item in linked}) > 1:
            message = f"programs of one build hold different copies of {name}"
            fix = "build the programs with one command if they should agree"
            yield Finding("copies", NOTE, linked[0].path, message, fix, where)
