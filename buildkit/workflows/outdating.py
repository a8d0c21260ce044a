"""Makes a build tool that trusts dates rebuild what is stale by content.

An object that we saw compiled is deleted. Everything else that must be made again (archives,
programs, cargo's notes, outputs from before we came) only gets an old date, which every such tool
acts on, even make under .SECONDARY. Whatever the tool then leaves alone gets its date back.
"""

from __future__ import annotations

import os
from contextlib import suppress

from buildkit.base import documents
from buildkit.doctor.judge import Judge
from buildkit.doctor.model import ARCHIVE, OBJECT, Item
from buildkit.drivers.run.invocation import Invocation
from buildkit.drivers.run.journal import Journal, Step
from buildkit.freshness.stamps import FRESH, STALE
from buildkit.observe.facts import Reason, Snapshot
from buildkit.project.foreign_files import modified, touched
from buildkit.project.layout import Layout, is_within
from buildkit.project.suffixes import DEVICE_CODE
from buildkit.store.projects import Project
from buildkit.tools import cargo
from buildkit.tools.plans import Plan

_LONG_AGO = 1_000_000_000  # One second after the epoch: Ninja takes zero to mean "missing".


class Outdating:
    """`request` is a digest of all that could change the flags, for tools that ignore them."""

    def __init__(self, project: Project, journal: Journal, request: str) -> None:
        self.project, self.journal, self.request = project, journal, request
        self.stale_steps: dict[str, list[Reason]] = {}
        self.has_unseen_outputs = False
        self._to_delete: set[str] = set()
        self._to_backdate: set[str] = set()
        self._dates: dict[str, int] = {}
        self._snapshots: dict[tuple[str, str | None], Snapshot] = {}

    def decide(self, judge: Judge, invocation: Invocation) -> None:
        only_cargo, tree = invocation.tool == "cargo", invocation.tree
        reached = [i for i in judge.items if not only_cargo and is_within(i.path, tree or "/")]
        for path, step in self.journal.steps.items():
            self._decide_step(path, step, only_cargo)
        stale = [self.journal.steps[path] for path in self.stale_steps]
        stamps, trees = {step["stamp"] for step in stale}, {step["tree"] for step in stale}
        for item in judge.items:
            if item.script or item.crates:
                self._decide_cargo_item(judge, item)
        for item in (item for item in reached if not item.script and not item.crates):
            if item.path == item.binary.path and item.verdict is None:
                holds_stale = any(stamp.digest in stamps for stamp in item.binary.stamps)
                self._decide_item(judge, item, holds_stale)
        for item in (item for item in judge.items if item.path in self._to_delete):
            users = judge.links.users.get(item, [])  # make does not miss an intermediate file.
            self._to_backdate.update(user.path for user in users if self._is_made(user))
        for plan in {invocation.plan, *(item.build.plan for item in reached)}:
            if plan and plan.source and self._must_configure(judge, plan):
                self._to_backdate.add(plan.trigger)
        for target in judge.survey.targets.values():
            due = (
                unit
                for unit in target.units
                if (unit.is_script_run and unit.out in trees) or self._is_due(unit)
            )
            self._to_backdate.update(unit.trigger for unit in due)

    def _must_configure(self, judge: Judge, plan: Plan) -> bool:
        tree = judge.survey.cmake_tree(plan, self.project.root)
        return bool(tree.behind) or tree.facts != self.journal.trees.get(plan.folder)

    def _is_made(self, item: Item) -> bool:
        return not item.crates and self.journal.saw_made(item.path)

    def _decide_step(self, path: str, step: Step, only_cargo: bool) -> None:
        place = step["root"], step["tree"]
        now = self._snapshots.setdefault(place, Snapshot(Layout(*place), self.project.digests))
        reasons = [*now.reasons(step["sources"]), *now.reasons(self.journal.tables[step["system"]])]
        if reasons:
            self.stale_steps[path] = reasons
            is_unit = step["source"] and (step["stamp"] or path.endswith(DEVICE_CODE))
            if is_unit and self.project.digests.file(path) == step["digest"]:
                self._to_delete.add(path)
        flags_may_differ = step["request"] not in ("", self.request) and not only_cargo
        if reasons or flags_may_differ:
            self._to_backdate.add(path)

    def _is_due(self, unit: cargo.Unit) -> bool:
        if not unit.is_script_run:
            return unit.is_behind
        is_unseen = bool(unit.products) and not self.journal.saw_made(unit.trigger)
        replaced = any(
            touched(path) > unit.ended for path in unit.libraries if not is_within(path, unit.out)
        )
        return is_unseen or replaced or unit.is_behind

    def _decide_cargo_item(self, judge: Judge, item: Item) -> None:
        state, was_made = judge.state(item), self.journal.saw_made(item.path)
        if item.script and (state == STALE or self._may_be_behind(judge, item)):
            self._to_backdate.update((item.script.trigger, *item.script.products))
            self._drop_orphans(judge, item)
        elif item.script and item.binary.unstamped and not was_made:
            self._to_backdate.update(item.script.products)  # For a make inside the script.
        elif item.crates and state != FRESH and (state == STALE or not was_made):
            self._to_backdate.add(item.crates[0].trigger)

    def _decide_item(self, judge: Judge, item: Item, holds_stale: bool) -> None:
        was_made = self.journal.saw_made(item.path)
        is_committed = judge.survey.sources(item.build.root).is_committed(item.path)
        is_known = was_made or item.path in self.journal.steps or item.rule or item.build.tree
        is_output = is_known or (not is_committed and judge.inputs(item))
        if not is_output or "-packages/" in item.path:
            return
        self.has_unseen_outputs |= not was_made
        self._to_backdate.update(judge.generated_behind(item))
        plan = item.build.plan
        if item.kind == OBJECT and plan and plan.source and judge.survey.step_of(item):
            return  # Its step has been decided by content, and CMake itself notices new flags.
        is_stale = holds_stale or judge.state(item) == STALE or self._may_be_behind(judge, item)
        if is_stale and was_made and item.rule and item.rule.recipe and not item.rule.watched:
            self._to_delete.add(item.path)  # With no prerequisites, no date is old enough.
        if is_stale or not was_made:
            self._to_backdate.add(item.path)
            if item.rule and item.rule.recipe:
                self._drop_orphans(judge, item)

    @staticmethod
    def _may_be_behind(judge: Judge, item: Item) -> bool:
        """Doubts that making it again settles. An edit can hide its date, but not its ctime."""
        unstamped = any(touched(path) > item.date for path in judge.guessed_inputs(item))
        return unstamped or bool(judge.build_files.reasons(item))

    def _drop_orphans(self, judge: Judge, item: Item) -> None:
        """`ar r` would keep the member of a source that is gone."""
        gone = {reason.subject for reason in judge.reasons(item) if reason.kind == "removed"}
        gone.update(judge.build_files.dropped(item))
        has_orphan = any(unit.source in gone for unit in item.binary.units)
        if item.kind == ARCHIVE and has_orphan and self.journal.saw_made(item.path):
            self._to_delete.add(item.path)

    def apply(self) -> None:
        for path in self._to_delete:
            documents.discard(path)
        for path in self._to_backdate - self._to_delete:
            if not os.path.islink(path) and (date := modified(path)) > _LONG_AGO:
                self._dates[path] = date
        for path in self._dates:  # Apart, since two of them may be one file.
            with suppress(OSError):
                os.utime(path, ns=(_LONG_AGO, _LONG_AGO))

    def restore_dates(self) -> None:
        for path, date in self._dates.items():
            if modified(path) == _LONG_AGO:
                with suppress(OSError):
                    os.utime(path, ns=(date, date))
