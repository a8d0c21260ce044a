"""The artifacts of a project's last `buildkit build`."""

from __future__ import annotations

import os
import shlex

from buildkit.doctor.model import Build
from buildkit.doctor.survey import Survey
from buildkit.freshness import system_files
from buildkit.freshness.records import judge_target


def add_artifacts(survey: Survey, root: str) -> None:
    project = survey.project(root)
    last = project.last_record()
    builds: dict[str, Build] = {}
    for manifest in last.manifests if last else ():
        if verdict := judge_target(project, manifest["target"]):
            path, command = os.fspath(verdict.artifact), verdict.options.command()
            build = builds.setdefault(command, Build(root, root, shlex.split(command)))
            if item := survey.add(path, build):
                now = survey.judge.snapshot(root)
                system = system_files.changed_since(now, verdict.record, verdict.manifest)
                item.verdict = verdict.reasons + system
            else:
                survey.skip(path, f"it is damaged or missing; `{command}` restores it", True)
