"""Compares a binary's own stamps with the tree, for when the store has nothing on it.

Stamps list what compilers read. That can show a binary to be stale, but not what chose its flags
and sources. So they suffice only where the link's note has that too, or for a file that was
compiled by hand, through the launcher.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from buildkit.binary.contents import Binary
from buildkit.binary.notes import Stamp
from buildkit.freshness import configured, system_files
from buildkit.freshness.verdict import UNKNOWN
from buildkit.observe.facts import Reason, Snapshot, without_generated
from buildkit.project.foreign_files import modified
from buildkit.project.layout import is_in_project, tidy
from buildkit.project.root import cmake_source, find_root, with_parents

_BUILD_FILES = (
    *("CMakeLists.txt", "GNUmakefile", "Makefile", "makefile", "build.ninja", "meson.build"),
    *("Cargo.toml", "setup.py", "pyproject.toml", "SConstruct", "build.sh"),
)
_PLAIN_FACTS = ("file:", "kind:", "shape:", "absent:", "list:", "link:", "spelling:", "blind:")


def unknown(subject: str, text: str) -> Reason:
    return Reason(UNKNOWN, subject, text)


def sources_found(binary: Binary, root: str) -> int:
    names = [stamp.source for stamp in binary.units if is_in_project(stamp.source)]
    return sum(os.path.exists(f"{root}/{name}") for name in names[:200])


def likeliest_root(binary: Binary, near: Sequence[str]) -> str:
    """The folder, at or above those `near`, that has the most of the sources in its stamps."""
    sources = filter(None, map(cmake_source, with_parents(near[0])))
    likely = [find_root(each) for each in (*sources, *near)]
    likely += [find_root(each, of_cmake=True) for each in near]
    likely += [folder for start in near for folder in with_parents(start)]
    return max(dict.fromkeys(likely), key=lambda root: sources_found(binary, root))


def unit_reasons(stamp: Stamp, now: Snapshot) -> list[Reason]:
    """How the project's files and the tools differ from those that one stamp lists."""
    facts = {f"file:{name}": digest for name, digest in stamp.files.items()}
    facts.update((f"absent:{folder}", names) for folder, names in stamp.absent.items())
    for name, to in stamp.links.items():
        facts[f"link:{name}"] = (
            tidy(now.resolve(os.path.expanduser("~")) + to[1:]) if to[:2] == "~/" else to
        )
    reasons = [
        # An object or archive that was cleaned away since the link says nothing about the sources.
        unknown(each.subject, each.text)
        if each.kind == "removed" and each.subject.endswith((".o", ".a", ".so"))
        else each
        for each in now.reasons(facts)
    ]
    for name, digest in stamp.tools.items():
        if (now.digests.file(now.layout.path(name)) or digest) != digest:
            reasons.append(Reason("program", name, f"the tool {name} changed"))
    return reasons + [unknown(stamp.source, why) for why in stamp.unknown]


def binary_reasons(binary: Binary, now: Snapshot) -> list[Reason]:
    """All that its notes show, or fail to show. What it was linked from is not opened."""
    root, link = now.layout.root, binary.link_stamp
    if not binary.all_stamps:
        return [unknown(binary.path, "it has no buildkit stamps")]
    sources = [unit.source for unit in binary.units if is_in_project(unit.source)]
    if sources and not sources_found(binary, root):
        return [unknown(binary.path, f"its sources, such as {sources[0]}, are not in {root}")]
    reasons = [reason for stamp in binary.all_stamps for reason in unit_reasons(stamp, now)]
    alike = {(*s.system.items(), *s.system_files.items()): s for s in binary.all_stamps}
    system = system_files.around(binary.path, now)
    reasons += [each for stamp in alike.values() for each in system_files.by_stamp(system, stamp)]
    made = {pair for stamp in binary.all_stamps for pair in stamp.generated.items()}
    generated = sorted(
        n for n, digest in made if not link or link.configure.get(f"file:{n}") != digest
    )
    reasons += [unknown(name, f"it was made from {name}, a generated file") for name in generated]
    reasons += [unknown(name, f"its member {name} has no stamp") for name in binary.unstamped]
    if binary.kind == "linked" and link is None:
        return [*reasons, unknown(binary.path, "buildkit did not see it linked")]
    return reasons + (_build_file_reasons(binary, sources, now) or _tree_reasons(binary))


def _tree_reasons(binary: Binary) -> list[Reason]:
    """CMake's cache names its folder, so no note can hold its digest."""
    for tree in with_parents(os.path.dirname(binary.path)):
        is_served = os.path.exists(f"{tree}/{configured.REHEARSAL}")
        if is_served and modified(f"{tree}/CMakeCache.txt") > modified(binary.path):
            return [unknown(tree, f"the cache of {tree} changed after it was linked")]
    return []


def _build_file_reasons(binary: Binary, sources: list[str], now: Snapshot) -> list[Reason]:
    root, link = now.layout.root, binary.link_stamp
    noted = configured.noted(root, binary.fingerprint or "") if link and link.configure else None
    facts = noted or (link.configure if link else {})
    # These may come from a stranger, so none may start a program. Released notes also hold globs.
    plain = {fact: value for fact, value in facts.items() if fact.startswith(_PLAIN_FACTS)}
    reasons = list(now.reasons(without_generated(plain)))
    if reasons or (plain == facts and (noted or configured.WHOLE.items() <= facts.items())):
        return reasons
    folders = {folder for name in sources for folder in with_parents("/" + os.path.dirname(name))}
    paths = (
        f"{root}{folder}/{leaf}" for folder in sorted({"/", *folders}) for leaf in _BUILD_FILES
    )
    if facts or any(map(os.path.exists, paths)):
        return [unknown(binary.path, "nothing here saw how its build chose its flags and sources")]
    return []
