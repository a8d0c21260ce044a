"""Finds a stored build by name: a pinned one, whatever the tree says, or else the tree's."""

from __future__ import annotations

import os

from buildkit.base.errors import BuildkitError, StaleBuildError, UsageError
from buildkit.base.results import Artifact
from buildkit.freshness.names import labels
from buildkit.freshness.records import is_intact, judge_target
from buildkit.observe.facts import describe
from buildkit.project.settings import Options
from buildkit.store import artifacts
from buildkit.store.projects import Project, Record


def records_named(project: Project, name: str) -> list[Record]:
    """The build labelled `name`, or those whose id or one of whose fingerprints starts with it."""
    if labelled := labels(project).get(name):
        return [record for record in project.records() if record.id == labelled]
    return [
        record
        for record in (project.records() if len(name) >= 6 else ())
        if record.id.startswith(name)
        or any(manifest["fingerprint"].startswith(name) for manifest in record.manifests)
    ]


def pinned(project: Project, name: str, target: str) -> Artifact:
    """`name` is a label, an id or a fingerprint; six digits serve for the project's own builds."""
    manifest = artifacts.read_manifest(project.store, name) if name.isalnum() else None
    if manifest and manifest.get("target") == target:
        own = (record.manifest(target) for record in project.records_with(name))  # With its data.
        found = {
            name: next((each for each in own if each and each["fingerprint"] == name), manifest)
        }
    else:
        manifests = (record.manifest(target) for record in records_named(project, name))
        found = {each["fingerprint"]: each for each in manifests if each}
        found = {key: each for key, each in found.items() if key.startswith(name)} or found
    if len(found) != 1:
        cause = "several builds have" if found else f"no stored build of {target} has"
        raise UsageError(
            f"cannot use BUILDKIT_PIN={name}",
            f"{cause} that fingerprint, id or label",
            "give a whole fingerprint from `buildkit build --json`, or unset BUILDKIT_PIN",
        )
    ((fingerprint, manifest),) = found.items()
    if not is_intact(project, manifest):
        raise UsageError(
            f"cannot use BUILDKIT_PIN={name}",
            "its files in the store are damaged or gone",
            "check out its sources and run `buildkit build`",
        )
    return Artifact(target, artifacts.file_to_run(project.store, manifest), fingerprint)


def _of_run(project: Project, record: Record, target: str) -> Artifact:
    from buildkit.binary.contents import read_if_binary
    from buildkit.freshness.judge import Judge

    artifact = record.artifact(record.manifest(target) or {})
    path = os.fspath(artifact)
    if reasons := Judge().file(path, read_if_binary(path), root=project.root).reasons:
        subject = f"the build of {target} does not match the sources"
        raise StaleBuildError(subject, describe(reasons), f"run `{record.command}`")
    return artifact


def current_artifact(project: Project, target: str) -> Artifact:
    """The build that BUILDKIT_PIN names, or else one that matches the sources."""
    if pin := os.environ.get("BUILDKIT_PIN"):
        artifact = pinned(project, pin, target)
    elif verdict := judge_target(project, target):
        project.digests.save()
        artifact = verdict.artifact
        if verdict.reasons:
            raise StaleBuildError(
                f"the build of {target} does not match the sources",
                describe(verdict.reasons),
                f"run `{verdict.options.command()}`",
            )
    elif record := next((r for r in project.records() if r.command and r.manifest(target)), None):
        artifact = _of_run(project, record, target)
    else:
        raise BuildkitError(
            f"there is no build of {target}",
            "the profile last built here, if any, has no such artifact",
            f"run `{Options([target]).command()}`",
        )
    return artifact
