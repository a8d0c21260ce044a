"""Compares a binary's own stamps with the tree. No store is needed."""

from __future__ import annotations

import os

from buildkit.binary.contents import Binary, read_if_binary
from buildkit.freshness import configured
from buildkit.freshness.records import source_reasons
from buildkit.observe.facts import Reason, Snapshot
from buildkit.project.layout import is_in_project, tidy
from buildkit.project.settings import find_cmake_root, find_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.binary.notes import Stamp
    from buildkit.store.projects import Project

FRESH, STALE, UNKNOWN = "fresh", "stale", "unknown"


def state_of(reasons: list[Reason]) -> str:
    if any(reason.kind != "unknown" for reason in reasons):
        return STALE
    return UNKNOWN if reasons else FRESH


def _unknown(subject: str, text: str) -> Reason:
    return Reason("unknown", subject, text)


def root_for(binary: Binary) -> str:
    """The project root around the binary, or around the current folder, that has its sources."""
    candidates = [find_root(os.path.dirname(binary.path)), find_cmake_root()]
    names = [stamp.source for stamp in binary.units if is_in_project(stamp.source)]
    return max(candidates, key=lambda root: sum(os.path.exists(f"{root}/{n}") for n in names))


def stamp_reasons(stamp: Stamp, now: Snapshot) -> list[Reason]:
    """Generated files are compared only if the snapshot's layout has a work tree."""
    facts = {f"file:{name}": digest for name, digest in stamp.files.items()}
    facts.update((f"absent:{folder}", names) for folder, names in stamp.absent.items())
    for name, to in stamp.links.items():
        facts[f"link:{name}"] = (
            tidy(now.resolve(os.path.expanduser("~")) + to[1:]) if to[:2] == "~/" else to
        )
    reasons = [_unknown(stamp.source, why) for why in stamp.unknown]
    if now.layout.tree:
        facts.update((f"file:{name}", digest) for name, digest in stamp.generated.items())
    else:
        reasons += [_unknown(n, f"it was made from {n}, a generated file") for n in stamp.generated]
    return [*now.reasons(facts), *reasons]


def binary_reasons(binary: Binary, now: Snapshot, depth: int = 0) -> list[Reason]:
    """Everything that the binary's notes show, or fail to show, about the sources."""
    if not binary.all_stamps:
        return [_unknown(binary.path, "it has no buildkit stamps")]
    reasons = [reason for stamp in binary.all_stamps for reason in stamp_reasons(stamp, now)]
    reasons += [_unknown(name, f"its member {name} has no stamp") for name in binary.unstamped]
    link = binary.link_stamp
    if binary.kind == "linked" and link is None:
        reasons.append(_unknown(binary.path, "buildkit did not see it linked"))
    for name, fingerprint in link.libraries.items() if link else ():
        folder = os.path.dirname(os.path.realpath(binary.path))
        library = read_if_binary(os.path.join(folder, os.path.basename(name)))
        if library and library.fingerprint == fingerprint and depth < 32:
            reasons += binary_reasons(library, now, depth + 1)
        else:
            reasons.append(_unknown(name, f"the {name} that it was linked with is not beside it"))
    return reasons


def judge_binary(binary: Binary, project: Project, now: Snapshot) -> list[Reason]:
    """As `binary_reasons`, with the store's records as further evidence if it has any.

    A record adds what stamps cannot hold: the inputs of configure and of code generation.
    """
    reasons = binary_reasons(binary, now)
    fingerprint = binary.fingerprint
    if state_of(reasons) == STALE or fingerprint is None:
        return reasons
    latest = None
    for record in project.records():
        for manifest in record.manifests:
            if manifest["fingerprint"] == fingerprint:
                found = source_reasons(now, record, manifest)
                if not found:
                    return []
                latest = latest or found
    return latest or [*reasons, *_configure_reasons(binary, fingerprint, project, now)]


def _configure_reasons(
    binary: Binary, fingerprint: str, project: Project, now: Snapshot
) -> list[Reason]:
    if not binary.link_stamp or not binary.link_stamp.configure:
        return []
    from buildkit.observe import cmake_inputs

    facts = configured.noted(project.root, fingerprint) or binary.link_stamp.configure
    return cmake_inputs.reasons(facts, now)
