"""Makes a build tool redo the steps whose facts no longer hold, by withdrawing their files.

A file that this very command made is taken away before it starts. For any other we cannot know
that the command is able to make it, so we wait until a process asks for its date, and go by who
that is. The same moment serves for files that were built before buildkit watched.
"""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Container
from contextlib import suppress
from functools import cached_property

from buildkit.base import documents
from buildkit.drivers.run.withdrawals import Withdrawals
from buildkit.freshness.evidence import Evidence
from buildkit.observe import steps
from buildkit.observe.facts import Reason
from buildkit.observe.steps import Command, Output, Step
from buildkit.observe.trace import Asker
from buildkit.project import environment as variables
from buildkit.project.foreign_files import looks_native, modified, touched
from buildkit.project.layout import is_within, tidy
from buildkit.project.system_folders import PACKAGE_FOLDERS, is_installed, is_packaged
from buildkit.tools import planners, torch, uv
from buildkit.tools.earlier_outputs import CERTAIN, EarlierOutputs, adds_to_archive

# The tracer's question is answered for the file, for the whole process, or for this time only.
SETTLED, NOT_A_PLANNER, ASK_AGAIN = b"f", b"p", b"n"
_NEVER_PLAN = ("git", "find", "rm", "ls", "tar", "rustc", "cc1", "cc1plus", "ld", "cp", "grep")


class Forcing:
    def __init__(
        self,
        evidence: Evidence,
        command_id: str,
        command: Command,
        withdrawals: Withdrawals,
        started: int,
    ) -> None:
        self.started = started
        self.evidence, self.journal = evidence, evidence.journal
        self.command_id, self.command, self.withdrawals = command_id, command, withdrawals
        self.kept = set(command.get("kept", ()))
        # The steps of the files that are as the journal says.
        files = self.journal.files
        self.intact = {
            path: each["step"] for path, each in files.items() if evidence.is_intact(path)
        }
        self.causes = evidence.downstream(list(evidence.broken), through_trackers=False)
        self.guessed: set[str] = set()
        self.displaced: dict[str, str] = {}  # Generated files that were edited, and our copies.
        self.is_quiet = False  # This command has run before, and nothing of its own has changed.
        self._due: set[str] = set()
        self._earlier = EarlierOutputs(evidence.root)
        reasons = [reason for found in evidence.broken.values() for reason in found]
        self._cargo_is_set_up_anew = any("cargo/config" in each.subject for each in reasons)
        for source in (each.subject for each in reasons if each.subject.endswith(".py")):
            _discard_bytecode(evidence.now.layout.path(source))

    def reasons_for(self, path: str) -> list[Reason]:
        step = self.intact.get(path)
        return self.evidence.broken[self.causes[step]] if step in self.causes else []

    def before_start(self) -> list[str]:
        """Withdraws what it can. Returns the paths that need no question."""
        journal, settled, own = self.journal, [], []
        in_question = self.evidence.downstream(list(self.evidence.broken), through_trackers=True)
        for path, output in journal.files.items():
            step = journal.steps[output["step"]]
            is_own = journal.commands[step["command"]]["key"] == self.command["key"]
            has_other_variables = step["command"] != self.command_id and not _is_tracked(step)
            is_due = output["step"] in self.causes or path not in self.intact
            is_due |= (
                self._cargo_is_set_up_anew and step["planner"][0] == "cargo" and _is_editable(step)
            )
            if is_due or (is_own and has_other_variables):
                self._due.add(path)
                own += [path] * is_own
            elif step["command"] == self.command_id and output["step"] not in in_question:
                settled.append(path)
        live = {path for path in self._due if not journal.files[path].get("is_left_over")}
        for path in self._scripts_behind(live):
            self._due.add(path)
        for path in own:
            output = journal.files[path]
            if path in live or output["kind"] == steps.OTHER:
                self._withdraw(path, output, may_hold=self._is_wanted(output))
        self._clear_whole_folders(own)
        self.withdrawals.clear_folders()
        is_doubted = any(
            journal.steps[output["step"]]["command"] == self.command_id
            and output["step"] in in_question
            for output in journal.files.values()
            if not output.get("is_left_over")
        )
        self.is_quiet = bool(self.command["products"]) and not is_doubted and live.isdisjoint(own)
        if self.is_quiet and not self._due:
            layout = self.evidence.now.layout
            facts = {fact for step in journal.steps.values() for fact in step.get("sources", ())}
            settled += (layout.path(fact[5:]) for fact in facts if fact[:5] in ("file:", "kind:"))
        packages = () if is_packaged(self.evidence.root) else PACKAGE_FOLDERS
        return [*packages, *(path for path in settled if path not in self._due and path[-1] != "/")]

    def _clear_whole_folders(self, due: list[str]) -> None:
        """Files that nothing used would otherwise keep them there.

        Only those that went into a binary: any other may hold the user's results.
        """
        files, held = self.journal.files, self.withdrawals.held
        if not (inside := [path for path in held if "folder" in files[path]]):
            return
        behind = set(self.journal.behind([each["step"] for each in files.values() if each["kind"]]))
        folders = tuple({files[p]["folder"] + "/" for p in inside if files[p]["step"] in behind})
        alike = (path for path, each in files.items() if each.get("folder", "") + "/" in folders)
        for path in dict.fromkeys((*due, *alike)):
            if path.startswith(folders) and path in self.intact and path not in self.kept:
                self._withdraw(path, files[path], may_hold=True)
        for folder in sorted(self.journal.folders, reverse=True):
            if folder.startswith(folders):
                self.withdrawals.clear_folder(folder)

    def _is_wanted(self, output: Output) -> bool:
        """Unlike a log, or a benchmark's results."""
        is_compiled = self.journal.steps[output["step"]]["kind"] == steps.COMPILE
        is_needed = output["kind"] or output.get("is_used") or output.get("is_copy")
        return bool(is_needed or is_compiled) or self._fills(output)

    def _fills(self, output: Output) -> bool:
        """Whether a step rests on all that was put in this file's folder."""
        return "folder" in output and output["step"] in self._needed

    @cached_property
    def _needed(self) -> set[str]:
        compiles = (
            s for s in self.journal.steps.values() if s["kind"] in (steps.COMPILE, steps.LINK)
        )
        return {each for step in compiles for each in step.get("needs", ())}

    def _scripts_behind(self, paths: Container[str]) -> list[str]:
        """cargo runs a build script again when its program is gone. These are those programs."""
        makers: set[str] = set()
        files, all_steps = self.journal.files, self.journal.steps
        if any(output["kind"] == steps.ANSWER for output in files.values()):
            pending = [
                files[path]["step"] for path in files if path in paths and os.path.lexists(path)
            ]
            seen = dict.fromkeys(pending)
            for each in pending:
                step = all_steps[each]
                if "script" in step:  # A run that failed may since have made the program again.
                    read = (files[p] for p in step.get("made_from", ()) if p in files)
                    makers.update(one["step"] for one in read if one["kind"] == steps.LINKED)
                    makers.add(step["script"])
                above = step.get("needs", []) if "after" not in step else [step["after"]]
                for other in above if not step.get("is_tracked") else ():
                    if other not in seen:
                        seen[other] = None
                        pending.append(other)
        return [path for path, output in files.items() if output["step"] in makers]

    def _withdraw(self, path: str, output: Output, may_hold: bool) -> None:
        if output["kind"] == steps.ANSWER or not os.path.lexists(path):
            return
        step = self.journal.steps[output["step"]]
        is_source = output.get("is_edited") and not output["kind"]
        is_stamp = output["digest"] == steps.STAMP_FILE and step["planner"][0] == "ninja"
        is_rules = output.get("is_rules") and not (is_stamp or self._is_scripted(path, step))
        is_configured = step["kind"] == steps.CONFIGURE or is_rules
        is_installed_copy = is_packaged(path.removeprefix(self.evidence.root))
        if not output["kind"] and path not in self.intact and not is_configured:
            if is_source or not output.get("is_used") or self._is_seed(path, step):
                return
            self._keep_copy(path)
        if may_hold and not (is_source or is_configured or is_installed_copy or path in self.kept):
            self.withdrawals.hold(path)
        elif self._is_wanted(output) or is_configured:
            self.withdrawals.age(path)

    def _is_scripted(self, path: str, step: Step) -> bool:
        """Rules that this command writes before it starts the tool, perhaps only if they differ."""
        is_own = self.journal.commands[step["command"]]["key"] == self.command["key"]
        is_by_script = step["planner"][0] in ("python", "sh") and path in self.intact
        return is_own and is_by_script and path.endswith((".ninja", ".mk", "/Makefile"))

    def _is_seed(self, path: str, step: Step) -> bool:
        program, folder, _ = step["planner"]
        return program == "make" and self._earlier.is_seed(path, folder)

    def _keep_copy(self, path: str) -> None:
        if os.path.isfile(path) and path not in self.displaced:
            data = documents.read_bytes(path)
            name = f"{documents.digest_bytes(data)[:12]}-{os.path.basename(path)}"
            self.displaced[path] = f"{self.journal.project.folder}/displaced/{name}"
            documents.write_bytes(self.displaced[path], data)

    def answer(self, asker: Asker, path: str) -> bytes:
        """`asker` is stopped, and about to learn the date of the file at `path`."""
        if asker.program in _NEVER_PLAN or planners.only_rehearses(asker.program, asker.argv):
            return NOT_A_PLANNER
        folder, _, leaf = tidy(path).rpartition("/")
        path = f"{self.evidence.now.resolve(folder or '/').rstrip('/')}/{leaf}"
        output = self.journal.files.get(path)
        reply = (
            self._about_output(asker, path, output) if output else self._about_other(asker, path)
        )
        if path in self.withdrawals.aged and adds_to_archive(asker.program, asker.argv):
            if modified(path) < self.started:  # Else it has been made anew already.
                self.withdrawals.hold(path)
            return SETTLED
        return reply

    def _is_new(self, path: str) -> bool:
        """Whether this run has made it: a link to an old file too."""
        with suppress(OSError):
            changed = max(os.lstat(path).st_ctime_ns, touched(path))
            return path not in self.withdrawals.aged and changed >= self.started
        return False

    def _about_other(self, asker: Asker, path: str) -> bytes:
        if (
            self._is_new(path)
            or path in self.kept
            or (is_installed(path, self.evidence.root) and not is_within(path, asker.cwd))
        ):
            return SETTLED
        if not self.is_quiet and uv.decides_a_native_build(asker.program, path):
            self.withdrawals.nudge(path)
            return SETTLED
        is_open = path not in self.withdrawals and not planners.holds_choices(path)
        if is_open and (guess := self._earlier.guess(path, asker.program, asker.argv, asker.cwd)):
            self.guessed.add(path)
            if not looks_native(path):
                self._keep_copy(path)
            (self.withdrawals.hold if guess == CERTAIN else self.withdrawals.age)(path)
        is_final = asker.program in planners.SCHEDULERS and not path.endswith(".a")
        return SETTLED if is_final or path in self.withdrawals.held else ASK_AGAIN

    def _about_output(self, asker: Asker, path: str, output: Output) -> bytes:
        step = self.journal.steps[output["step"]]
        program, folder, table = step["planner"]
        is_planner = asker.program == program and (asker.cwd == folder or program == "cargo")
        # A link, or a copy that keeps an old date, is new all the same.
        is_new = (os.path.islink(path) or not self.evidence.digest(path)) and self._is_new(path)
        if (
            is_new
            or path in self.withdrawals.held
            or self.started <= modified(path) <= time.time_ns()
        ):
            return SETTLED  # It has been made again.
        is_due = path in self._due or (is_planner and self._would_differ(step, table, asker))
        if is_due or (path.endswith(planners.TREE_RULES) and self._has_new_values(step)):
            may_hold = is_planner and program in planners.SCHEDULERS
            self._withdraw(path, output, may_hold)
            if asker.program == "python" and torch.is_its_rules(path) and path not in self.kept:
                self.withdrawals.hold(path)  # Any script writes it again, but only if it differs.
            if output.get("is_rules") and may_hold and step["kind"] != steps.CONFIGURE:
                self._hold_rules(asker, path, output)
        return SETTLED if is_planner and not path.endswith(".a") else ASK_AGAIN

    def _hold_rules(self, asker: Asker, path: str, output: Output) -> None:
        """make has read an included file by now, and makes it again only if a recipe is due."""
        targets, _ = self._earlier.rules_of(asker.program, asker.argv, asker.cwd)
        is_users = output.get("is_edited") or self._earlier.is_seed(path, asker.cwd)
        if path in targets and asker.program == "make" and not (is_users or path in self.kept):
            if path not in self.intact:
                self._keep_copy(path)
            self.withdrawals.hold(path)

    def _has_new_values(self, configure: Step) -> bool:
        """A variable that was set for the configure alone is no reason to configure without it."""
        table = self.journal.commands[configure["command"]]["variables"]
        then, now = self.journal.tables[table], self.journal.tables[self.command["variables"]]
        names = (then.keys() & now.keys()) - {"PATH"} | self.command["settings"].keys()
        return any(then.get(name) != now[name] for name in names)

    def _would_differ(self, step: Step, table: str, asker: Asker) -> bool:
        """Whether a planner that has kept a step's file might now run that step otherwise."""
        if not _is_tracked(step):
            return step["command"] != self.command_id
        then, now = self.journal.tables[table], variables.digests_of_each(asker.environment)
        names = [name for name in then.keys() | now.keys() if then.get(name) != now.get(name)]
        return bool(names) and _is_editable(step)


def _is_tracked(step: Step) -> bool:
    return step["planner"][0] in planners.TRACKERS


def _is_editable(step: Step) -> bool:
    """A published crate names the variables that it reads, so cargo can be left to see to it."""
    return not planners.is_downloaded_crate(step.get("cwd", "/"))


def _discard_bytecode(source: str) -> None:
    folder, name = os.path.split(source.removesuffix(".py"))
    for path in glob.glob(f"{glob.escape(folder)}/__pycache__/{glob.escape(name)}.*.pyc"):
        if os.access(os.path.dirname(path), os.W_OK):
            documents.discard(path)
