"""Decides whether a file is fresh, stale or unknown. Every command and function asks here.

It takes the best evidence that there is: the journal of `buildkit run`, a record of
`buildkit build`, and last the file's own stamps. The first two are observations of a whole build.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from buildkit.base import documents
from buildkit.binary import elf
from buildkit.binary.contents import Binary, read_if_binary
from buildkit.binary.symbols import Symbols
from buildkit.freshness import stamps, system_files
from buildkit.freshness.evidence import Evidence
from buildkit.freshness.records import judge_fingerprint
from buildkit.freshness.seen import command_of
from buildkit.freshness.stamps import unknown
from buildkit.freshness.verdict import FRESH, STALE, Verdict
from buildkit.observe.facts import Reason, Snapshot
from buildkit.observe.steps import ANSWER
from buildkit.project.layout import Layout, is_in_project, is_within
from buildkit.project.own_files import own_files
from buildkit.project.root import cmake_source, find_root, with_parents
from buildkit.project.suffixes import UNITS
from buildkit.store import projects
from buildkit.store.journal import SO_FAR, Journal, root_that_made
from buildkit.store.projects import Project
from buildkit.store.store import Store


class Judge:
    """Each fact is checked once, so make a new one after a change."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment, self.store = environment, Store()
        self._projects: dict[str, Project] = {}
        self._evidence: dict[str, Evidence] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._prebuilt: dict[tuple[str, str], list[Reason]] = {}
        self._source_names: dict[str, set[str]] = {}

    def use(self, evidence: Evidence) -> Evidence:
        """Takes a caller's journal and digests, in place of reading them again."""
        self._projects[evidence.root] = evidence.journal.project
        self._evidence[evidence.root] = evidence
        return evidence

    def use_run_so_far(self) -> str | None:
        """Under `buildkit run`, takes what it has seen until now, and returns its project."""
        path, root = os.environ.get(SO_FAR), os.environ.get("BUILDKIT_ROOT")
        if not path or not root or not os.path.exists(path):
            return None
        self.use(Evidence(Journal(self.project(root), path), self.environment))
        return root

    def project(self, root: str) -> Project:
        if root not in self._projects:
            self._projects[root] = Project(root, self.store)
        return self._projects[root]

    def evidence(self, root: str) -> Evidence:
        return self._evidence.get(root) or self.use(
            Evidence(Journal(self.project(root)), self.environment)
        )

    def snapshot(self, root: str) -> Snapshot:
        if root not in self._snapshots:
            self._snapshots[root] = Snapshot(
                Layout(root), self.project(root).digests, self.environment
            )
        return self._snapshots[root]

    def file(
        self, path: str, binary: Binary | None, near: Iterable[str] = (), root: str | None = None
    ) -> Verdict:
        """`binary` is what `path` holds, if it is an ELF file or an archive.

        The project is found from the file, then from the folders `near`, unless `root` names it.
        """
        near = [root] if root else [os.path.dirname(path), *near, os.getcwd()]
        known = self._known_roots(path, near, root)
        fingerprint = binary.fingerprint if binary and binary.link_stamp else None
        wheel, inside, _ = path.partition("!/")  # As doctor names a member.
        for each in known:
            evidence = self.evidence(each)
            is_member = inside and wheel in evidence.journal.files and evidence.is_intact(wheel)
            if is_member and (verdict := self.output(each, wheel)).state == STALE:
                return verdict
            output = evidence.journal.files.get(path)
            if output and output.get("kind") != ANSWER:
                digest = evidence.digests.file(binary.path if binary else path)
                if digest == output["digest"] or (fingerprint or 0) == output.get("fingerprint"):
                    return self.step(each, output["step"])
        found = [*self._recorded(binary, known), *self._copied(path, binary, fingerprint, known)]
        if found:
            return found[0]
        if binary is None:
            return Verdict([unknown(path, "buildkit did not see it made")], find_root(near[0]))
        return self._stamped(binary, root or stamps.likeliest_root(binary, near))

    def output(self, root: str, path: str) -> Verdict:
        """Of a file that the project's journal lists."""
        evidence = self.evidence(root)
        if evidence.is_intact(path):
            return self.step(root, evidence.journal.files[path]["step"])
        return self.file(path, read_if_binary(path), [root])

    def step(self, root: str, step_id: str) -> Verdict:
        """Of whatever one step of the project's journal made."""
        evidence = self.evidence(root)
        reasons: list[Reason] = []
        for each in evidence.questioned_behind(step_id):
            step = evidence.journal.steps[each]
            reasons += evidence.broken.get(each, ())
            reasons += (unknown(step["label"], doubt) for doubt in step.get("doubts", ()))
            reasons += (r for path in step.get("prebuilt", ()) for r in self._part(path, root))
        reasons += evidence.variable_reasons(step_id)
        return Verdict(reasons, root, evidence.remedy(step_id), step_id)

    def _known_roots(self, path: str, near: list[str], root: str | None) -> list[str]:
        """The projects that the store has anything on, likeliest first."""
        folders = [folder for start in near for folder in with_parents(start)]
        trees = [cmake_source(folder) for folder in with_parents(near[0])]
        sources = [each for source in filter(None, trees) for each in with_parents(source)]
        maker = root_that_made(self.store, path)
        if root is None:
            folders = [*filter(None, [maker]), *sources, *folders]
        if is_within(path, self.store.path("artifacts")):  # It may be of a project further down.
            tops = [find_root(start) for start in near[-1:]]
            folders += [each for each in self._checkouts() if any(is_within(each, t) for t in tops)]
        return [each for each in dict.fromkeys(folders) if self._has_history(each)]

    def _has_history(self, root: str) -> bool:
        return os.path.isdir(self.store.project_folder(root))

    def _checkouts(self) -> Iterator[str]:
        home = self.store.path("projects")
        for name in sorted(os.listdir(home)) if os.path.isdir(home) else ():
            root = (documents.read(f"{home}/{name}/last.json", projects.VERSION) or {}).get("root")
            if isinstance(root, str):
                yield root

    def _recorded(self, binary: Binary | None, roots: list[str]) -> Iterator[Verdict]:
        """The verdict of the first project whose `buildkit build` made it, if there is one."""
        fingerprint = binary.fingerprint if binary and binary.kind != "object" else None
        for root in roots if fingerprint else ():
            project, now = self.project(root), self.snapshot(root)
            if found := judge_fingerprint(project, now, fingerprint or ""):
                record, manifest, reasons = found
                reasons += system_files.changed_since(now, record, manifest)
                yield Verdict(reasons, root, command_of(project, record.document))
                return

    def _copied(
        self, path: str, binary: Binary | None, fingerprint: str | None, roots: list[str]
    ) -> Iterator[Verdict]:
        """The verdict of the file that it is a copy of, stripped or not, if there is one."""
        for root in roots:
            evidence = self.evidence(root)
            if not evidence.journal.files or path in evidence.journal.files:
                continue  # A build left another file here.
            digest = evidence.digests.file(binary.path if binary else path)
            verdicts = [
                self.step(root, each["step"]) for each in evidence.copies_of(digest, fingerprint)
            ]
            if verdicts:
                yield min(verdicts, key=lambda verdict: verdict.state != FRESH)
                return

    def _stamped(self, binary: Binary, root: str) -> Verdict:
        now, link = self.snapshot(root), binary.link_stamp
        reasons = stamps.binary_reasons(binary, now)
        for name in link.files if link else ():
            if is_in_project(name) and (name.endswith((".o", ".a")) or ".so" in name):
                reasons += self._part(now.layout.path(name), root)
        for name, fingerprint in link.libraries.items() if link else ():
            beside = os.path.join(os.path.dirname(binary.path), os.path.basename(name))
            if (library := read_if_binary(beside)) and library.fingerprint == fingerprint:
                reasons += self._part(beside, root)
            else:
                reasons.append(
                    unknown(name, f"the {name} that it was linked with is not beside it")
                )
        return Verdict(reasons, root)

    def _part(self, path: str, root: str) -> list[Reason]:
        """What a binary that was made apart adds. With no sources here, it is itself a source."""
        if (path, root) not in self._prebuilt:
            self._prebuilt[path, root] = []  # Ends a circle.
            binary, name = read_if_binary(path), self.snapshot(root).layout.name(path)
            if binary and binary.all_stamps:
                self._prebuilt[path, root] = self.file(
                    os.path.realpath(path), binary, [root]
                ).reasons
            elif binary and (source := self._source_here(binary, root)):
                text = f"buildkit did not see {name} made from {source}"
                self._prebuilt[path, root] = [unknown(name, text)]
        return self._prebuilt[path, root]

    def _source_here(self, binary: Binary, root: str) -> str | None:
        if root not in self._source_names:
            paths = (path for path in own_files(root) if path.endswith(UNITS))
            self._source_names[root] = set(map(os.path.basename, paths))
        try:
            names = [name for each in binary.objects for name in Symbols(each).source_names]
        except elf.FormatError:
            return "its sources"
        return next((name for name in names if name in self._source_names[root]), None)
