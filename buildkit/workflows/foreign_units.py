"""What `buildkit run` has seen built, for `check`, `why` and `watch`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import NamedTuple

from buildkit.base.errors import UsageError
from buildkit.compile import command as commands
from buildkit.freshness.evidence import Evidence
from buildkit.observe.facts import Facts, Reason
from buildkit.observe.steps import COMPILE, Command
from buildkit.project.layout import Layout
from buildkit.project.settings import Options, Request
from buildkit.store.journal import Journal
from buildkit.store.projects import Project


@dataclass
class ForeignUnit:
    source: str
    command: commands.Command
    layout: Layout
    sources: Facts
    reasons: list[Reason]  # How its files differ from those of its last compile.


def is_foreign(project: Project, request: Request) -> bool:
    return not os.path.isfile(os.path.join(project.root, request.source, "CMakeLists.txt"))


class LastRun(NamedTuple):
    journal: Journal
    id: str
    command: Command


def last_run(project: Project, options: Options) -> LastRun | None:
    """The command under `buildkit run` that is the way to build here, if CMake's is not."""
    latest, last = project.latest_record(), project.last_options() or Options()
    is_plain = options.command() in ("buildkit build", last.command())
    key = latest.document["request"].get("key") if latest and is_plain else None
    if not key and not is_foreign(project, project.request(options)):
        return None
    runs = (journal := Journal(project)).commands
    newest = max(runs, key=lambda each: (runs[each]["key"] == key, runs[each]["time"]), default="")
    return LastRun(journal, newest, runs[newest]) if newest else None


def nothing_known(project: Project) -> UsageError:
    return UsageError(
        f"the units of {project.root} are not known",
        "it has no CMakeLists.txt, and `buildkit run` has compiled nothing here",
        "build it once, as in `buildkit run -- cargo build`",
    )


def foreign_units(project: Project) -> list[ForeignUnit]:
    """The environment is not compared: the build tool gave each step one of its own."""
    found, evidence = [], Evidence(journal := Journal(project))
    live = (each["step"] for each in journal.files.values() if not each.get("is_left_over"))
    for each in journal.behind(list(live)):
        step = journal.steps[each]
        usable = step["kind"] == COMPILE and os.path.isdir(step["cwd"])
        command = commands.parse(step["argv"], step["cwd"]) if usable else None
        if command and command.sources:
            layout, reasons = (
                Layout(project.root, step["tree"] or None),
                evidence.broken.get(each, []),
            )
            found.append(ForeignUnit(step["label"], command, layout, step["sources"], reasons))
    if not found:
        raise nothing_known(project)
    return found
