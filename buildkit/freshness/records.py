"""Compares build records with the tree, at a cost that does not grow with their number.

The fact that ruled a record out last time usually does so again, and saves reading it.
"""

from __future__ import annotations

import os
from itertools import islice

from buildkit.base import documents
from buildkit.observe import facts
from buildkit.observe.facts import Reason, Snapshot
from buildkit.project.settings import Options
from buildkit.store import artifacts
from buildkit.store.projects import record_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from buildkit.base.documents import Document
    from buildkit.project.settings import Request
    from buildkit.store.projects import Project, Record

_LOOKED_INTO = 12  # In older builds, a target is fresh only if the whole build is.


def is_intact(project: Project, manifest: Document) -> bool:
    """Whether an artifact is in the store and undamaged. Damage is noted for reporting."""
    if not artifacts.damaged_files(project.store, project.digests, manifest):
        return True
    folder = artifacts.folder_of(project.store, manifest["fingerprint"])
    if os.path.isdir(folder) and folder not in project.store.damage:
        project.store.damage.append(folder)
    return False


def _rejections_path(project: Project, request: Request) -> str:
    return f"{project.folder}/builds/{request.key}/rejections"


def likely_change(project: Project, request: Request) -> str | None:
    """The fact for which `known_build` last ruled out the latest build. It is only a hint."""
    rejections = documents.read_cache(_rejections_path(project, request))
    latest = project.record_paths(request)[:1]
    return next((fact for path in latest for fact in rejections.get(record_id(path), ())), None)


def _matching(
    project: Project, request: Request, now: Snapshot, with_system: bool
) -> Iterator[Record]:
    """The builds whose facts all hold, most recently used first."""
    saved = _rejections_path(project, request)
    before = documents.read_cache(saved)
    paths = {record_id(path): path for path in project.record_paths(request)}
    rejections = {name: before[name] for name in paths if name in before}

    def save() -> None:
        if rejections != before:
            documents.write_cache(saved, rejections)

    for name, path in paths.items():
        record = project.read_record(path) if now.holds(rejections.get(name, {})) else None
        if record is None:
            continue
        broken = now.first_broken(record.sources)
        if broken := broken or (now.first_broken(record.system) if with_system else {}):
            rejections[name] = broken
        else:
            save()
            yield record
    save()


def known_build(project: Project, request: Request) -> Record | None:
    """A stored build that is what building `request` from nothing would give now."""
    now = Snapshot(project.layout(request.profile), project.digests)
    for record in _matching(project, request, now, with_system=True):
        is_wanted = record.document["targets"] == request.targets and record.is_whole(
            project.digests
        )
        if is_wanted and all(is_intact(project, manifest) for manifest in record.manifests):
            return record
    return None


def source_reasons(now: Snapshot, record: Record, manifest: Document) -> list[Reason]:
    """How the sources differ from those of one artifact. The toolchain is not compared."""
    if now.holds(record.sources):
        return []
    steps = record.steps()
    if steps is None:
        return list(now.reasons(record.sources))
    own = facts.merge(steps[index]["sources"] for index in manifest["steps"])
    return sorted(now.reasons(facts.without_generated(own)), key=str)


def _differs_too(now: Snapshot, record: Record, reasons: list[Reason]) -> bool:
    """Whether a file that ruled out a later build rules this one out. Its steps stay unread."""
    about = (f"file:{reason.subject}" for reason in reasons)
    return not now.holds({fact: record.sources[fact] for fact in about if fact in record.sources})


def judge_fingerprint(
    project: Project, now: Snapshot, fingerprint: str
) -> tuple[Record, Document, list[Reason]] | None:
    """A build that made a binary, and how the sources differ from its. None if there is none."""
    latest = None
    ours = (record for record in project.records_with(fingerprint) if not record.command)
    for record in islice(ours, _LOOKED_INTO):
        if not (latest and _differs_too(now, record, latest[2])):
            for manifest in (m for m in record.manifests if m["fingerprint"] == fingerprint):
                if not (reasons := source_reasons(now, record, manifest)):
                    return record, manifest, []
                latest = latest or (record, manifest, reasons)
    return latest


class TargetBuild:
    """A build of one target, and the reasons, if any, that it does not match the sources."""

    def __init__(
        self, request: Request, record: Record, manifest: Document, reasons: list[Reason]
    ) -> None:
        self.record, self.manifest, self.reasons = record, manifest, reasons
        last, built = request.options, record.document["targets"]
        targets = last.targets if built == request.targets else built or [manifest["target"]]
        self.options = Options(targets, last.profile, last.archs, last.defines)  # These mend it.
        self.artifact = record.artifact(manifest)


def judge_target(project: Project, target: str) -> TargetBuild | None:
    """A build of the last-built profile that matches the sources, else the latest one with its
    reasons. None if the target has not been built."""
    options = project.last_options()
    if options is None:
        return None
    request = project.request(options)
    now = Snapshot(project.layout(request.profile), project.digests)
    latest: TargetBuild | None = None

    def candidates() -> Iterator[Record]:
        with_target = (record for record in project.records(request) if record.manifest(target))
        yield from islice(with_target, _LOOKED_INTO)
        yield from _matching(project, request, now, with_system=False)

    for record in candidates():
        manifest = record.manifest(target)
        if manifest is None or (latest and _differs_too(now, record, latest.reasons)):
            continue
        with_data = {"steps": manifest["steps"] + manifest.get("bundle", {}).get("steps", [])}
        reasons = source_reasons(now, record, with_data)
        verdict = TargetBuild(request, record, manifest, reasons)
        if not verdict.reasons:
            if is_intact(project, manifest):
                return verdict
            path = verdict.artifact.__fspath__()
            verdict.reasons = [Reason("changed", path, f"{path} is damaged or missing")]
        latest = latest or verdict
    last = None if latest else project.last_record()
    if last and (manifest := last.manifest(target)):
        was_moved = "-" in os.path.basename(os.path.dirname(last.path))
        reason = Reason(
            "settings", f"the project's {'folder' if was_moved else 'buildkit settings'}"
        )
        return TargetBuild(request, last, manifest, [reason])
    return latest
