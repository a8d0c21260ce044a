"""Finds which steps of the journal are stale: by their own facts, or through an input."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from functools import cached_property

from buildkit.freshness import system_files
from buildkit.observe.facts import Reason, Snapshot
from buildkit.observe.steps import (
    ARCHIVE,
    BINARIES,
    COMPILE,
    CONFIGURE,
    OBJECT,
    Output,
    Step,
    inputs_of,
)
from buildkit.project import environment as variables
from buildkit.project.layout import Layout
from buildkit.store.journal import Journal


class Evidence:
    """Each fact is checked once, so make a new one after a change."""

    def __init__(self, journal: Journal, environment: Mapping[str, str] | None = None) -> None:
        self.journal, self.root = journal, journal.project.root
        self.digests = journal.project.digests
        self.now = Snapshot(Layout(self.root), self.digests, environment)
        self.now.built = journal
        self._tables: dict[str, list[Reason]] = {}
        self._present: dict[str, str] = {}

    def digest(self, path: str) -> str:
        """Of a file that a build left; empty if it is gone."""
        if path not in self._present:
            self._present[path] = self.digests.file(path) or ""
        return self._present[path]

    def is_intact(self, path: str) -> bool:
        """Whether an output is as its step left it."""
        expected = self.journal.files[path]["digest"]
        if expected.startswith("-> "):
            return os.path.islink(path) and os.readlink(path) == expected[3:]
        return self.digest(path) == expected

    def copies_of(self, digest: str | None, fingerprint: str | None) -> list[Output]:
        return [
            each for key in (digest, fingerprint) for each in self._by_content.get(key or "", ())
        ]

    @cached_property
    def _by_content(self) -> dict[str, list[Output]]:
        found: dict[str, list[Output]] = {}
        for output in self.journal.files.values():
            for key in filter(
                None, (output["digest"], output.get("fingerprint"), *output.get("members", ()))
            ):
                found.setdefault(key, []).append(output)
        return found

    @cached_property
    def broken(self) -> dict[str, list[Reason]]:
        """The steps whose own facts do not all hold."""
        steps = self.journal.steps.items()
        return {each: found for each, step in steps if (found := list(self._own_reasons(step)))}

    def _own_reasons(self, step: Step) -> Iterator[Reason]:
        if table := step.get("system"):
            if table not in self._tables:
                self._tables[table] = system_files.changed(self.now, [self.journal.tables[table]])
            yield from self._tables[table]
        for reason in self.now.reasons(step.get("sources", {})):
            if reason.kind != "added" or not self._is_later_product(step, reason.subject):
                yield reason
        for path, (digest, maker) in step.get("made_from", {}).items():
            if self.digest(path) not in ("", digest) and not digest.startswith("-> "):
                yield from self._replaced(step, path, maker)

    def _is_later_product(self, step: Step, name: str) -> bool:
        """A tool that found no program or build folder loses nothing once a build makes it."""
        path = self.now.layout.path(name)
        is_product = self.journal.files.get(path, {}).get("kind") in BINARIES
        return step.get("kind") != COMPILE and (is_product or path in self.journal.folders)

    def _replaced(self, step: Step, path: str, maker: str) -> Iterator[Reason]:
        output, steps = self.journal.files.get(path), self.journal.steps
        name, kind = self.now.layout.name(path), output.get("kind") if output else None
        if output and kind in (OBJECT, ARCHIVE) and self.is_intact(path):
            others = steps[output["step"]]["command"]
            if steps[maker]["command"] == step["command"] != others:
                return  # Two commands share the file, and each makes it again for itself.
        yield Reason(
            "changed", name, f"it holds an older copy of {name}" if kind == ARCHIVE else None
        )

    def downstream(self, ids: list[str], through_trackers: bool) -> dict[str, str]:
        """These steps and all that rest on them, each with one of `ids` that it rests on."""
        found = {each: each for each in ids}
        users: dict[str, list[str]] = {}
        for each, step in self.journal.steps.items() if ids else ():
            follows = "after" in step and (through_trackers or not step.get("is_tracked"))
            for other in (*inputs_of(step), *([step["after"]] if follows else ())):
                users.setdefault(other, []).append(each)
        for each in (pending := list(found)):
            for user in users.get(each, ()):
                if user not in found:
                    found[user] = found[each]
                    pending.append(user)
        return found

    @cached_property
    def _in_question(self) -> dict[str, str]:
        steps = self.journal.steps.items()
        doubted = (each for each, step in steps if "doubts" in step or "prebuilt" in step)
        return self.downstream([*self.broken, *doubted], through_trackers=True)

    def questioned_behind(self, start: str) -> list[str]:
        """Of a step and all that it rests on, those that are not plainly fresh."""
        found = dict.fromkeys([start] if start in self._in_question else [])
        for each in (pending := list(found)):
            step = self.journal.steps[each]
            for other in (*inputs_of(step), step.get("after", "")):
                if other in self._in_question and other not in found:
                    found[other] = None
                    pending.append(other)
        return pending

    def variable_reasons(self, step_id: str) -> list[Reason]:
        """Under the step's own command, and under those that configured its tree."""
        steps, differing = self.journal.steps, self._with_other_variables
        behind = self.journal.behind([step_id]) if differing else []
        chosen = (
            steps[each] for each in behind if each == step_id or steps[each]["kind"] == CONFIGURE
        )
        return [reason for step in chosen for reason in differing.get(step["command"], ())]

    @cached_property
    def _with_other_variables(self) -> dict[str, list[Reason]]:
        used = {step["command"] for step in self.journal.steps.values()}
        return {each: found for each in used if (found := self._other_variables(each))}

    def _other_variables(self, command_id: str) -> list[Reason]:
        """Only compiler variables that are set now: an asker seldom has the build's others."""
        command, environment = self.journal.commands[command_id], self.now.environment
        then = self.journal.tables[command["variables"]]
        return [
            Reason("environment", name, f"it was built with another value of {name}")
            for name in variables.for_compilers(environment)
            if then.get(name) != variables.digest_of(environment, name)
            and f"{name}={environment[name]}" not in command["words"]
        ]

    def remedy(self, step_id: str) -> str:
        """The step's command, after those of other programs whose files are stale too."""
        steps, commands = self.journal.steps, self.journal.commands
        own = steps[step_id]["command"]
        broken = {
            steps[each]["command"]
            for each in self.questioned_behind(step_id)
            if each in self.broken
        }
        configures = (
            {s["command"] for s in steps.values() if s["kind"] == CONFIGURE}
            if broken - {own}
            else set()
        )
        first = [
            c for c in broken - configures if commands[c]["words"][0] != commands[own]["words"][0]
        ]
        lines = map(self.command_line, sorted(first, key=lambda each: commands[each]["time"]))
        return " && ".join(
            [
                *(f"({each})" if each[:3] == "cd " else each for each in lines),
                self.command_line(own),
            ]
        )

    def command_line(self, command_id: str) -> str:
        """The user's command, as it can be typed here."""
        command = self.journal.commands[command_id]
        settings = command.get("settings", {}).items()
        unset = (f"{n}={shlex.quote(v)} " for n, v in settings if n not in self.now.environment)
        line = "".join(unset) + shlex.join(["buildkit", "run", "--", *command["words"]])
        here, folder = os.getcwd(), command["cwd"]
        below = folder.removeprefix(here + "/")
        return (
            line
            if folder == here
            else f"cd {shlex.quote('./' * (below[0] == '-') + below)} && {line}"
        )
