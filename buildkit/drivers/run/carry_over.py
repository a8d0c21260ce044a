"""Keeps in the journal the earlier steps that are still valid and did not run again."""

from __future__ import annotations

import os
import re
from collections.abc import Container

from buildkit.drivers.run.cached_answers import CachedAnswers
from buildkit.drivers.run.derivation import Derivation
from buildkit.drivers.run.launches import name_in
from buildkit.observe import steps
from buildkit.observe.facts import named
from buildkit.observe.steps import Output, inputs_of
from buildkit.observe.trace import Process
from buildkit.project.system_folders import is_installed
from buildkit.tools import cached_defaults, planners

# What only a tree's first configure writes.
_TOOLS_OWN = re.compile(r"/(?:CMakeFiles|_deps|\.cmake|meson-\w+|subprojects)/")


class CarryOver:
    """`before` has the journal's files as they were when the run began."""

    def __init__(
        self, derived: Derivation, before: dict[str, Output], withdrawn: Container[str]
    ) -> None:
        self.derived, self.before, self.withdrawn = derived, before, withdrawn
        self.journal, self.history = derived.journal, derived.history

    def apply(self, processes: list[Process]) -> None:
        for process, tree in self.derived.configures.items():
            self._configured_again(process, tree)
        for process in processes:
            is_done = process.status == 0 or process.successor is not None
            is_tracker = process.program in planners.TRACKERS and process.image is process
            if (
                is_tracker
                and is_done
                and not planners.only_rehearses(process.program, process.argv)
            ):
                self._confirmed_by(process)
        self._remade_alike()

    def _configured_again(self, process: Process, tree: str) -> None:
        """A configure leaves unchanged files alone, so it takes over its forerunner's."""
        new = self.derived.step_at(process)
        self.derived.finish()
        earlier = (self.before.get(tree + name) for name in planners.TREE_RULES)
        old = {each["step"] for each in earlier if each}
        old |= {need for each in old for need in self.journal.steps[each].get("needs", ())}
        old = {each for each in old if self.journal.steps[each]["kind"] == steps.CONFIGURE}
        choices = (f"{tree}/CMakeCache.txt", f"{tree}/meson-private/coredata.dat")
        if self.history.edited.isdisjoint(choices):
            self.journal.caches.pop(tree, None)  # It began with none.
        forerunners = [self.journal.steps[each] for each in old if tree in self.journal.caches]
        answers = CachedAnswers(self.derived, process, tree)
        self.journal.steps[f"{new} answers"] = answers.step(forerunners)
        self.journal.steps[new].setdefault("needs", []).append(f"{new} answers")
        self._take_over_files(process, tree, old, new, answers.looked_at)
        for step in self.journal.steps.values() if old else ():
            if step.get("after") in old:
                step["after"] = new
            if "needs" in step:
                step["needs"] = [new if each in old else each for each in step["needs"]]
            for path, edge in step.get("made_from", {}).items():
                if edge[1] in old and self.journal.files.get(path, {}).get("digest") == edge[0]:
                    edge[1] = self.journal.files[path]["step"]
        self._check_defaults(self.journal.steps[new], tree)

    def _take_over_files(
        self, process: Process, tree: str, old: set[str], new: str, looked_at: set[str]
    ) -> None:
        inputs = self.history.inputs[process]
        listed = {self.history.real(each.text) for each in inputs if each.kind == "d"} - {tree}
        for path, output in self.journal.files.items():
            if output["step"] not in old:
                continue
            if path in looked_at or _TOOLS_OWN.search(path) or not os.path.isfile(path):
                output["step"] = new
                continue
            output["step"] = self._left_behind(path, new)
            if os.path.dirname(path) in listed:  # A glob may take it.
                self.journal.steps[new]["needs"].append(output["step"])

    def _left_behind(self, path: str, configure: str) -> str:
        """A step for a file that a configure from nothing might not write."""
        step, name = self.journal.steps[configure], f"{configure} {path}"
        self.journal.steps[name] = {
            "command": step["command"],
            "kind": steps.CONFIGURE,
            "label": step["label"],
            "planner": step["planner"],
            "sources": {f"kind:{name_in(self.derived.root, path)}": "file"},
            "doubts": [f"an earlier configure left {path}, and the last one did not; remove it"],
        }
        return name

    def _check_defaults(self, step: steps.Step, tree: str) -> None:
        paths = map(self.history.now.layout.path, named(step.get("sources", {}), "file"))
        files = [p for p in paths if p.endswith((".cmake", "/CMakeLists.txt", "/meson.build"))]
        files = [
            p for p in files if "/CMakeFiles/" not in p and not is_installed(p, self.derived.root)
        ]
        first = self.journal.caches.setdefault(tree, {})
        if doubts := cached_defaults.doubts(tree, first, cached_defaults.defaults(tree, files)):
            step["doubts"] = doubts

    def _confirmed_by(self, tracker: Process) -> None:
        """It asked for these files, and would have redone any step whose command had changed."""
        asked = [
            self.before[path]["step"]
            for path, askers in self.history.sought.items()
            if tracker in askers and path in self.before and path not in self.history.changed
            if path not in self.withdrawn and path in self.history.earlier
        ]
        asked += [output["step"] for output in self.derived.outputs.values()]
        found = dict.fromkeys(asked)
        for each in (pending := list(found)):
            step = self.journal.steps[each]
            is_its_own = step["planner"][:2] == [tracker.program, tracker.cwd] or (
                step["planner"][0] == tracker.program == "cargo"
            )
            if step.get("is_tracked") and is_its_own and not self.derived.is_new(each):
                step["after"] = self.derived.step_at(tracker)
                self.derived.finish()
            if is_its_own:
                step["command"] = self.derived.command
            above = [] if step.get("is_tracked") or "after" not in step else [step["after"]]
            for other in (*inputs_of(step), *above):
                if other not in found:
                    found[other] = None
                    pending.append(other)

    def _remade_alike(self) -> None:
        """A file that was made again with the same bytes vouches for all that was made from it."""
        outputs, all_steps = self.derived.outputs, self.journal.steps
        for step in all_steps.values():
            for path, edge in step.get("made_from", {}).items():
                if path in outputs and outputs[path]["digest"] == edge[0] and os.path.isfile(path):
                    same_command = all_steps[edge[1]]["command"] == self.derived.command
                    if same_command or outputs[path].get("is_rules"):
                        edge[1] = outputs[path]["step"]
