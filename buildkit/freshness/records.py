"""Compares build records with the tree."""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.observe import facts
from buildkit.observe.facts import Reason, Snapshot
from buildkit.project.settings import Options
from buildkit.store import artifacts
from buildkit.store.projects import record_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.documents import Document
    from buildkit.project.settings import Request
    from buildkit.store.projects import Project, Record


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


def known_build(project: Project, request: Request) -> Record | None:
    """A stored build that is what building `request` from nothing would give now."""
    now = Snapshot(project.layout(request.profile), project.digests)
    # The fact that ruled a record out last time usually does so again, and saves reading it.
    saved = _rejections_path(project, request)
    before = documents.read_cache(saved)
    paths = project.record_paths(request)
    rejections = {name: before[name] for path in paths if (name := record_id(path)) in before}
    try:
        for path in paths:
            if not now.holds(rejections.get(record_id(path), {})):
                continue
            record = project.read_record(path)
            if record is None or record.document["targets"] != request.targets:
                continue
            if broken := now.first_broken(record.sources) or now.first_broken(record.system):
                rejections[record.id] = broken
            elif all(is_intact(project, manifest) for manifest in record.manifests):
                return record
        return None
    finally:
        if rejections != before:
            documents.write_cache(saved, rejections)


def source_reasons(now: Snapshot, record: Record, manifest: Document) -> list[Reason]:
    """How the sources differ from those of one artifact. The toolchain is not compared."""
    if now.holds(record.sources):
        return []
    steps = record.steps()
    if steps is None:
        return list(now.reasons(record.sources))
    own = facts.merge(steps[index]["sources"] for index in manifest["steps"])
    return sorted(now.reasons(facts.without_generated(own)), key=str)


class Verdict:
    """A build of one target, and the reasons, if any, that it does not match the sources."""

    def __init__(
        self, request: Request, record: Record, manifest: Document, reasons: list[Reason]
    ) -> None:
        self.record, self.manifest, self.reasons = record, manifest, reasons
        last, built = request.options, record.document["targets"]
        targets = last.targets if built == request.targets else built or [manifest["target"]]
        self.options = Options(targets, last.profile, last.archs, last.defines)  # These mend it.
        self.artifact = record.artifact(manifest)


def judge_target(project: Project, target: str) -> Verdict | None:
    """A build of the last-built profile that matches the sources, else the latest one with its
    reasons. None if the target has not been built."""
    options = project.last_options()
    if options is None:
        return None
    request = project.request(options)
    now = Snapshot(project.layout(request.profile), project.digests)
    latest = None
    for record in project.records(request):
        manifest = record.manifest(target)
        if manifest is None:
            continue
        verdict = Verdict(request, record, manifest, source_reasons(now, record, manifest))
        if not verdict.reasons:
            if is_intact(project, manifest):
                return verdict
            path = verdict.artifact.__fspath__()
            verdict.reasons = [Reason("changed", path, f"{path} is damaged or missing")]
        latest = latest or verdict
    last = None if latest else project.last_record()
    if last and (manifest := last.manifest(target)):
        reason = Reason("settings", "the project's buildkit settings")
        return Verdict(request, last, manifest, [reason])
    return latest
