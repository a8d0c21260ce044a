"""An edit to a look-alike of a compiled file, in a second tree of the same sources."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import WARNING, Finding
from buildkit.doctor.sources import Sources
from buildkit.doctor.text import shown
from buildkit.project.foreign_files import modified, text_of

_CHECKOUT_NS = 5_000_000_000  # git writes a tree's files in some order, within about this long.


def _is_edited_twin(sources: Sources, twin: str, used: str, names_used: list[str]) -> bool:
    if modified(twin) - modified(used) <= (_CHECKOUT_NS if sources.is_committed(twin) else 0):
        return False
    # One shared name, such as main.cu, does not make two folders copies of each other.
    folder = os.path.dirname(twin)
    same_place = os.path.basename(folder) == os.path.basename(os.path.dirname(used))
    if not same_place and not all(os.path.exists(f"{folder}/{name}") for name in names_used):
        return False
    words = text_of(twin).split(), text_of(used).split()
    return words[0] != words[1] and difflib.SequenceMatcher(None, *words).quick_ratio() >= 0.6


def check(examination: Examination) -> Iterator[Finding]:
    compiled = {
        path for item in examination.items if item.in_use for path in examination.inputs(item)
    }
    neighbours: dict[str, list[str]] = {}
    for path in compiled:
        neighbours.setdefault(os.path.dirname(path), []).append(os.path.basename(path))
    for root in examination.survey.roots:
        sources, edits = examination.survey.sources(root), {}
        for used in sorted(compiled):
            for twin in sources.by_name.get(os.path.basename(used), []):
                names = neighbours[os.path.dirname(used)]
                if twin not in compiled and _is_edited_twin(sources, twin, used, names):
                    edits[twin] = used
        for twin, used in edits.items():
            message = f"it is newer than {shown(used)} and differs, but only that one is compiled"
            fix = f"make the edit in {shown(used)}, or point the build at this copy"
            yield Finding("unused-copy", WARNING, twin, message, fix)
