"""A work tree's notes on its last build, which can be read without its lock.

    configured = {cmake: facts, binaries: {fingerprint: facts of its generators and other commands}}
    held       = {builds: [the ids of the records whose files are in the tree]}

The first has what no stamp lists: the evidence left if the store is lost.
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.observe.facts import Facts, merge
from buildkit.project.layout import STATE, TREES

_MOST_HELD = 32
# What a link's note says in place of the files that chose its flags and sources.
ELSEWHERE = {"blind:its CMake files are in the record of its build, which this store lacks": ""}
OBSERVED_APART = {"blind:`buildkit run` made it, but this store has no record of that here": ""}
NOT_OBSERVED = {"blind:the launcher saw its compilers, but not the build that ran them": ""}
WHOLE = {"kind:.": "folder"}  # Nothing but the other facts, if there are any, chose them.
REHEARSAL = "CMakeFiles/buildkit-rehearsal"  # In a tree that the launcher serves.


def note(tree: str, cmake: Facts, binaries: dict[str, Facts]) -> None:
    documents.write_cache(f"{tree}/{STATE}/configured", {"cmake": cmake, "binaries": binaries})


def note_held(tree: str, builds: list[str]) -> None:
    documents.discard(path := f"{tree}/{STATE}/held")
    if builds:
        documents.write_cache(path, {"builds": builds[-_MOST_HELD:]})


def held(tree: str) -> list[str]:
    return list(documents.read_cache(f"{tree}/{STATE}/held").get("builds", ()))


def is_behind(tree: str, build: str) -> bool:
    """Whether there is a work tree, and its files are not those of this build."""
    return build not in held(tree) and os.access(f"{tree}/{STATE}", os.F_OK)


def noted(root: str, fingerprint: str) -> Facts | None:
    """None if no work tree's last build made a binary with this fingerprint."""
    from contextlib import suppress  # A build with nothing to do imports this module.

    from buildkit.binary.notes import Stamp

    trees = f"{root}/{TREES}"
    for profile in sorted(os.listdir(trees)) if os.access(trees + "/", os.R_OK) else ():
        # The folder may have come with a stranger's project, so its shape is checked as a stamp's.
        with suppress(ValueError, LookupError, TypeError):
            saved = documents.read_cache(f"{trees}/{profile}/{STATE}/configured")
            tables = saved["cmake"], saved["binaries"][fingerprint]
            return merge([Stamp({"configure": table}).configure for table in tables])
    return None
