"""Checks the project's artifacts in the store, and single stamped files, against the tree."""

from __future__ import annotations

import os

from buildkit.binary.contents import Binary
from buildkit.doctor.findings import Report
from buildkit.freshness.records import judge_target
from buildkit.freshness.stamps import judge_binary, root_for
from buildkit.inputs.facts import Snapshot
from buildkit.inputs.layout import Layout
from buildkit.store.projects import Project


def check_artifacts(project: Project, report: Report) -> None:
    last = project.last_record()
    for manifest in last.manifests if last else ():
        if verdict := judge_target(project, manifest["target"]):
            path = os.fspath(verdict.artifact)
            report.add_binary(path, verdict.reasons, verdict.options.command())


def check_binary(binary: Binary, path: str, report: Report) -> None:
    project = Project(root_for(binary))
    reasons = judge_binary(binary, project, Snapshot(Layout(project.root), project.digests))
    report.add_binary(path, reasons, "buildkit build")
