"""Keeps the facts behind the answers that CMake or Meson has cached in a build tree.

A later configure runs no search or trial compile again, so it does not observe them. If one of
these facts fails and the next configure does not look there, the tree may hold an answer that a
configure from nothing would not give.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from buildkit.drivers.run.derivation import Derivation
from buildkit.drivers.run.process_facts import Gathered
from buildkit.observe import steps
from buildkit.observe.facts import Facts, merge, named
from buildkit.observe.steps import Step
from buildkit.observe.trace import Process
from buildkit.project.system_folders import is_installed

LABEL = "cached answers"
_COMPILERS = re.compile(r"cc1|cc1plus|f951|clang.*|(?:.*-)?ld(?:\.\w+)?")


def _absences(facts: Facts) -> Facts:
    return {fact: value for fact, value in facts.items() if fact.startswith("absent:")}


class CachedAnswers:
    def __init__(self, derived: Derivation, configure: Process, tree: str) -> None:
        self.derived, self.journal, self.history = derived, derived.journal, derived.history
        self._configure, self._tree = configure, tree
        self._processes = processes = configure.with_descendants()
        self._trials = [self.history.launches[p] for p in processes if p in self.history.launches]
        names = (name for trial in self._trials for name in named(trial["sources"], "file"))
        paths = [each.text for p in processes for each in self.history.inputs[p]]
        paths += map(self.history.now.layout.path, names)
        self.looked_at = {self.history.real(path) for path in paths if path[:1] == "/"}

    def step(self, forerunners: list[Step]) -> Step:
        """`forerunners` are the configures whose cache this one began with."""
        earlier = [self.journal.steps[n] for each in forerunners for n in each.get("needs", ())]
        earlier = [each for each in earlier if each["label"] == LABEL]
        tables = [each["sources"] for each in earlier]
        for each in forerunners:
            system = self.journal.tables.get(each.get("system", ""), {})
            tables += _absences(each.get("sources", {})), _absences(system)
        doubts = [doubt for each in earlier for doubt in each.get("doubts", ())]
        kept = list(self._still_holding(merge(tables), doubts))
        tried = self._of_trials()
        kept += *map(_absences, tried.sources + tried.system), *map(self._own_files, tried.sources)
        step: Step = {"kind": steps.COMMAND, "label": LABEL, "sources": merge(kept)}
        step["command"], step["planner"] = self.derived.command, self._planner()
        if doubts:
            step["doubts"] = doubts
        return step

    def _of_trials(self) -> Gathered:
        """Some go through the launcher. The tracer follows the rest."""
        found, facts = Gathered(), self.derived.facts
        for trial in self._trials:
            found.add(facts.of_launch(trial["sources"], self.journal))
            found.add(trial["system"], is_system=True)
        for process in (each for each in self._processes if _COMPILERS.fullmatch(each.program)):
            for taken in self.history.inputs[process]:
                if taken.kind in "ar" and taken.version is None:
                    facts.add(process, taken, found)
        return found

    def _planner(self) -> list[str]:
        process = self._configure
        return [process.program, process.cwd, self.derived.variables_of(process)]

    def _own_files(self, facts: Facts) -> Facts:
        path_of, root = self.history.now.layout.path, self.derived.root
        files = named(facts, "file").items()
        return {f"file:{n}": digest for n, digest in files if not is_installed(path_of(n), root)}

    def _still_holding(self, facts: Facts, doubts: list[str]) -> Iterator[Facts]:
        now = self.history.now
        again = "cmake --fresh" if self._configure.program == "cmake" else "meson setup --wipe"
        for fact, value in facts.items():
            reasons = list(now.reasons({fact: value}))
            for reason in reasons:
                path = self.history.real(now.layout.path(reason.subject))
                if path not in self.looked_at and path not in self.journal:
                    doubts.append(
                        f"{reason}, but {self._tree} may keep an answer from before; "
                        f"`buildkit run -- {again} …` asks again"
                    )
            added = {reason.subject.rpartition("/")[2] for reason in reasons}
            left = "/".join(name for name in value.split("/") if name not in added)
            if not reasons or (left and fact.startswith("absent:")):
                yield {fact: left if reasons else value}
