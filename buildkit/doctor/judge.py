"""Decides whether each binary is fresh, stale or unknown, and why.

Only stamps can show that something is fresh. Where they are missing, dates and the bytes of a link
can still show that it is stale.
"""

from __future__ import annotations

import os
from functools import cached_property

from buildkit.base.documents import Document
from buildkit.binary.notes import Stamp
from buildkit.doctor import dates, flags, system_files
from buildkit.doctor.build_files import BuildFiles
from buildkit.doctor.links import Link, Links
from buildkit.doctor.model import OBJECT, SHARED, Item, shown
from buildkit.doctor.survey import Survey
from buildkit.freshness.stamps import judge_binary, stamp_reasons, state_of
from buildkit.observe.facts import Reason, Snapshot
from buildkit.project.foreign_files import modified, touched
from buildkit.project.layout import is_in_project
from buildkit.project.suffixes import C_FAMILY
from buildkit.store.projects import Record
from buildkit.tools import cargo

_BINARY_ENDINGS = (".o", ".a", ".so")


def _unknown(item: Item, text: str) -> list[Reason]:
    return [Reason("unknown", item.path, text)]


def evidence(reasons: list[Reason]) -> list[Reason]:
    """Those that show a difference."""
    return [reason for reason in reasons if reason.kind != "unknown"]


class Judge:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.links, self.build_files = survey, Links(survey), BuildFiles(survey)
        self._system: dict[object, list[Reason]] = {}  # Many stamps have the same system files.
        self._snapshots: dict[tuple[str, str | None], Snapshot] = {}
        self._reasons: dict[Item, list[Reason]] = {}
        self._inputs: dict[Item, list[str]] = {}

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

    def state(self, item: Item) -> str:
        return state_of(self.reasons(item))

    def reasons(self, item: Item) -> list[Reason]:
        if item not in self._reasons:
            self._reasons[item] = _unknown(item, "it cannot be read")  # Also ends a cycle of links.
            with self.survey.reading(item.path):
                self._reasons[item] = self._judge(item)
        return self._reasons[item]

    def snapshot(self, item: Item, stamp: Stamp) -> Snapshot:
        root, tree = item.build.root, item.build.tree
        if stamp.generated and tree is None:
            parts = (link.part for link in self.links.parts.get(item, []))
            holders = (p for p in parts if any(s.digest == stamp.digest for s in p.binary.stamps))
            _, step = self.survey.steps_in(item).get(stamp, ("", None))
            tree = next((part.build.tree for part in holders), step["tree"] if step else None)
            tree = tree if tree and os.path.isdir(tree) else None
        if (root, tree) not in self._snapshots:
            self._snapshots[root, tree] = self.survey.snapshot(root, tree)
        return self._snapshots[root, tree]

    def unit_reasons(self, item: Item, stamp: Stamp) -> list[Reason]:
        now = self.snapshot(item, stamp)
        reasons = stamp_reasons(stamp, now)
        for name, digest in stamp.tools.items():
            if (now.digests.file(now.layout.path(name)) or digest) != digest:
                reasons.append(Reason("program", name, f"the tool {name} changed"))
        reasons += [each for found in self._generated(item, stamp).values() for each in found]
        # An object or archive that was cleaned away since the link says nothing about the sources.
        return [
            Reason("unknown", each.subject, each.text)
            if each.kind == "removed" and each.subject.endswith(_BINARY_ENDINGS)
            else each
            for each in reasons
        ]

    def _generated(self, item: Item, stamp: Stamp) -> dict[str, list[Reason]]:
        """The sources that a rule makes, each with the signs that it is behind its own inputs."""
        found, layout = {}, self.snapshot(item, stamp).layout
        rules = item.build.plan.rules if item.build.plan else {}
        for path in map(layout.path, (*stamp.files, *stamp.generated) if rules else ()):
            if path in rules and rules[path].recipe and path.endswith(C_FAMILY):
                files = [each for each in rules[path].watched if os.path.isfile(each)]
                found[path] = dates.newer_than(modified(path), files, shown(path))
                if not self.survey.sources(layout.root).is_committed(path):
                    found[path] += [
                        Reason("unknown", p, f"{shown(p)} was touched after {shown(path)} was made")
                        for p in files
                        if touched(p) > modified(path) and not (p in rules and rules[p].recipe)
                    ]
        return found

    def generated_behind(self, item: Item) -> list[str]:
        each = (self._generated(item, stamp) for stamp in item.binary.units)
        return [path for found in each for path, reasons in found.items() if reasons]

    def inputs(self, item: Item) -> list[str]:
        """The paths that `item` was compiled from: by its stamps, and by a guess for the rest."""
        listed = [
            os.path.normpath(self.snapshot(item, stamp).layout.path(name))
            for stamp in item.binary.units
            for name in stamp.files
        ]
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

    def _judge(self, item: Item) -> list[Reason]:
        if item.verdict is not None:
            return item.verdict
        binary, root = item.binary, item.build.root
        sources = [unit.source for unit in binary.units if is_in_project(unit.source)]
        is_at_home = item.script or item.rule or item.crates or self.survey.step_of(item)
        if sources and not is_at_home and not any(os.path.exists(f"{root}/{s}") for s in sources):
            return _unknown(item, f"its sources, such as {sources[0]}, are not in {shown(root)}")
        if recorded := self._recorded(item):
            project = self.survey.project(root)
            item.build.command = item.build.command or ["buildkit", "build"]
            now = self.survey.snapshot(root)
            return judge_binary(binary, project, now) + system_files.changed_since(now, *recorded)
        reasons = [each for stamp in binary.all_stamps for each in self.unit_reasons(item, stamp)]
        reasons += self._system_reasons(item)
        reasons += self.build_files.reasons(item) + flags.variable_reasons(self.survey, item)
        for link in self.links.parts.get(item, []):
            reasons += self._from_part(item, link)
        if binary.link_stamp:
            reasons += self._unchecked_parts(item, binary.link_stamp)
        if not self._is_all_stamped(item):
            reasons += self._by_dates(item)
        elif item.script:
            reasons += self._from_script(item, item.script)
        return reasons

    def _recorded(self, item: Item) -> tuple[Record, Document] | None:
        """Its record and manifest, if `buildkit build` made it."""
        is_foreign = item.script or item.crates or self.survey.steps_in(item)
        if is_foreign or item.kind == OBJECT or not item.binary.all_stamps:
            return None
        for record in self.survey.project(item.build.root).records():
            for manifest in record.manifests:
                if manifest["fingerprint"] == item.binary.fingerprint:
                    return record, manifest
        return None

    def _system_reasons(self, item: Item) -> list[Reason]:
        root, steps = item.build.root, self.survey.steps_in(item)
        now, tables, found = self.survey.snapshot(root), self.survey.journal(root).tables, []
        for stamp in item.binary.all_stamps:
            table = steps[stamp][1]["system"] if stamp in steps else ""
            key = root, table or (*stamp.system.items(), *stamp.system_files.items())
            if key not in self._system:
                self._system[key] = (
                    system_files.changed(now, [tables[table]])
                    if table
                    else system_files.by_stamp(now, stamp)
                )
            found += self._system[key]
        return list(dict.fromkeys(found))

    def _from_script(self, item: Item, run: cargo.Unit) -> list[Reason]:
        """A build script sets the flags. A program's link stamp has its digest, if there is one."""
        now = self.survey.snapshot(item.build.root)
        names = {now.layout.name(path): path for path in run.own_inputs}
        for program in self.links.programs_with(item):
            listed = program.binary.link_stamp.files if program.binary.link_stamp else {}
            if program.date > run.ended and names.keys() <= listed.keys():
                return list(now.reasons({f"file:{name}": listed[name] for name in names}))
        moved = (name for name, path in names.items() if touched(path) > run.started)
        doubts = [Reason("unknown", name, f"{name} was touched after it ran") for name in moved]
        return dates.newer_than(max(run.started, item.date), run.own_inputs) + doubts

    def _from_part(self, item: Item, link: Link) -> list[Reason]:
        """What one file of a link adds to what the stamps that came with it have said."""
        part, name, inner = link.part, shown(link.part.path), self.reasons(link.part)
        if part.kind == SHARED:
            return [Reason(r.kind, r.subject, f"{name}, which it loads: {r}") for r in inner]
        text = f"it holds an older copy of {name} ({link.is_older})"
        reasons = [Reason("changed", part.path, text)] if link.is_older else []
        if self._is_all_stamped(part) and item.binary.stamps:
            reasons += self.build_files.reasons(part)
            return reasons + [r for r in inner if r.kind in ("settings", "environment")]
        # A committed library with no sources here is itself a source, which the link stamp lists.
        is_committed = self.survey.sources(item.build.root).is_committed(part.path)
        if item.binary.link_stamp and not (is_committed and not self.inputs(part)):
            reasons += _unknown(part, f"{name} has no stamps")
        return reasons + evidence(inner)

    def _unchecked_parts(self, item: Item, stamp: Stamp) -> list[Reason]:
        """The project's binaries that the link stamp lists and that we did not find."""
        parts = [link.part for link in self.links.parts.get(item, [])]
        layout, paths = self.snapshot(item, stamp).layout, {part.path for part in parts}
        ours = [*filter(is_in_project, stamp.files), *stamp.generated]
        static = [name for name in ours if name.endswith((".o", ".a"))]
        missing = [name for name in static if os.path.realpath(layout.path(name)) not in paths]
        loaded = {name for part in parts if part.is_linked for name in (part.name, part.soname)}
        missing += [name for name in stamp.libraries if name not in loaded]
        return [
            Reason("unknown", n, f"{n}, which it was linked with, was not checked") for n in missing
        ]

    def _by_dates(self, item: Item) -> list[Reason]:
        binary = item.binary
        if not binary.all_stamps:
            doubt = "it has no buildkit stamps"
        elif item.is_linked:
            doubt = "buildkit did not see it linked"
        else:
            doubt = f"its member {binary.unstamped[0]} has no stamp"
        if self.survey.sources(item.build.root).is_committed(item.path):
            return _unknown(item, doubt + ", and a checkout sets its date")
        reasons = dates.newer_than(item.date, self.guessed_inputs(item))
        for unit in [item.script] if item.script else item.crates:
            reasons += dates.newer_than(max(unit.started, item.date), unit.own_inputs)
        if item.rule and item.build.plan and item.build.plan.source:
            settings = [path for path in item.rule.watched if path.endswith("/flags.make")]
            reasons += dates.newer_than(item.date, settings)
        return reasons + _unknown(item, doubt)
