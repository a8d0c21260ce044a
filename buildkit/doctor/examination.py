"""Asks the judge about each binary that was found.

Where no build of it was observed, dates and the bytes of a link can still show that it is stale.
"""

from __future__ import annotations

import os
from functools import cached_property

from buildkit.binary.notes import Stamp
from buildkit.doctor import dates
from buildkit.doctor.findings import OBJECT, SHARED
from buildkit.doctor.links import Link, Links
from buildkit.doctor.model import Item
from buildkit.doctor.survey import Survey
from buildkit.doctor.text import shown
from buildkit.freshness import stamps
from buildkit.freshness.verdict import FRESH, Verdict, differences
from buildkit.observe.facts import Reason
from buildkit.project.foreign_files import modified
from buildkit.project.suffixes import C_FAMILY


class Examination:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.links = survey, Links(survey)
        self._verdicts: dict[Item, Verdict] = {}
        self._inputs: dict[Item, list[str]] = {}

    @cached_property
    def others(self) -> dict[str, Verdict]:
        found = self.survey.others.items()
        return {path: self.survey.judge.file(path, None, [build.root]) for path, build in found}

    @property
    def items(self) -> list[Item]:
        return list(self.survey.items.values())

    @cached_property
    def listed(self) -> list[Item]:
        """What is reported on. An object speaks through its program, unless it has none."""
        asked = [item for item in self.items if item.path not in self.survey.hidden]
        parts = [link.part for item in asked for link in self.links.parts.get(item, [])]
        with_products = {item.build.folder for item in self.items if item.kind != OBJECT}

        def is_listed(item: Item) -> bool:
            if item.kind == OBJECT:
                return item.in_use and item.build.folder not in with_products
            is_wanted = item.in_use or item.script or item in self.links.spares
            return bool(is_wanted) and not self._is_pure_rust(item)

        return [
            each for each in dict.fromkeys([*asked, *parts]) if each.is_named or is_listed(each)
        ]

    def _is_pure_rust(self, item: Item) -> bool:
        """Nothing native is in it, and nothing is missing: cargo can look after it."""
        native = item.inputs != [] or any(crate.embeds_device_code for crate in item.crates)
        has_cuda_files = self.survey.sources(item.build.root).cuda_files
        return bool(item.crates) and not (native or item.binary.all_stamps or has_cuda_files)

    def verdict(self, item: Item) -> Verdict:
        if item not in self._verdicts:
            # This also ends a cycle of links.
            self._verdicts[item] = Verdict([stamps.unknown(item.path, "it cannot be read")])
            with self.survey.reading(item.path):
                self._verdicts[item] = self._ask(item)
        return self._verdicts[item]

    def state(self, item: Item) -> str:
        return self.verdict(item).state

    def reasons(self, item: Item) -> list[Reason]:
        return self.verdict(item).reasons

    def fix(self, item: Item) -> str:
        return self.verdict(item).fix or item.build.fix

    def unit_verdict(self, item: Item, stamp: Stamp) -> Verdict:
        now = self.survey.judge.snapshot(self.verdict(item).root or item.build.root)
        return Verdict(stamps.unit_reasons(stamp, now))

    def inputs(self, item: Item) -> list[str]:
        """The paths that `item` was compiled from: by its stamps, and by a guess for the rest."""
        layout = self.survey.judge.snapshot(item.build.root).layout
        names = (name for stamp in item.binary.units for name in stamp.files)
        listed = [os.path.normpath(layout.path(name)) for name in names]
        return list(dict.fromkeys([*listed, *self.guessed_inputs(item)]))

    def own_inputs(self, item: Item) -> list[str]:
        """As `inputs`, less the units that came in through objects and archives."""
        if not item.is_linked:
            return [] if self.links.parts.get(item) else self.inputs(item)
        stamp = item.binary.link_stamp
        names = [n for n in stamp.files if n.endswith(C_FAMILY)] if stamp else []
        listed = [os.path.normpath(os.path.join(item.build.root, name)) for name in names]
        return listed + self.guessed_inputs(item)

    def guessed_inputs(self, item: Item) -> list[str]:
        if item not in self._inputs:
            self._inputs[item] = []
            if not self._is_all_stamped(item):
                parts = [link.part for link in self.links.parts.get(item, [])]
                with self.survey.reading(item.path):
                    tables = [] if item.crates else [s for part in parts for s in part.symbols]
                    covered = {n for table in tables for n in table.source_names}
                    self._inputs[item] = dates.likely_inputs(self.survey, item, covered)
        return self._inputs[item]

    @staticmethod
    def _is_all_stamped(item: Item) -> bool:
        binary = item.binary
        return bool(binary.link_stamp if item.is_linked else binary.stamps and not binary.unstamped)

    def _ask(self, item: Item) -> Verdict:
        if item.verdict is not None:
            return Verdict(item.verdict)
        found = self.survey.judge.file(item.path, item.binary, [item.build.root])
        if found.is_observed or found.state == FRESH:
            return found
        signs = [r for link in self.links.parts.get(item, []) for r in self._from_part(link)]
        return Verdict([*found.reasons, *signs, *self._by_dates(item)], found.root)

    def _from_part(self, link: Link) -> list[Reason]:
        part, name = link.part, shown(link.part.path)
        inner = differences(self.reasons(part))
        if part.kind == SHARED:
            return [Reason(r.kind, r.subject, f"{name}, which it loads: {r}") for r in inner]
        if link.is_older:
            text = f"it holds an older copy of {name} ({link.is_older})"
            return [Reason("changed", part.path, text), *inner]
        return inner

    def _by_dates(self, item: Item) -> list[Reason]:
        if self.survey.sources(item.build.root).is_committed(item.path):
            return []  # A checkout sets its date.
        reasons = dates.newer_than(item.date, self.guessed_inputs(item))
        for unit in [item.script] if item.script else item.crates:
            reasons += dates.newer_than(max(unit.started, item.date), unit.own_inputs)
        plan = item.build.plan
        if item.rule and plan and plan.source:
            settings = [path for path in item.rule.watched if path.endswith("/flags.make")]
            reasons += dates.newer_than(item.date, settings)
        for path in self.inputs(item) if plan else ():
            if plan and (rule := plan.rules.get(path)) and rule.recipe:
                reasons += dates.newer_than(modified(path), rule.watched, shown(path))
        return reasons
