"""Runs one pass, or fetches its outputs from the store.

A pass is found by its command, with temporary names taken out, and by the content of the files
that it is given. Like a unit, it is used only while the facts observed when it ran still hold, and
those facts become the unit's own.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.context import StepContext
from buildkit.compile.nvcc.plan import CICC, Pass, Plan
from buildkit.observe.facts import Inputs
from buildkit.observe.observer import COMPILER, Observation
from buildkit.observe.recorder import Recording
from buildkit.store import units
from buildkit.store.store import mark_used

STUB, MODULE_ID, DEVICE_TEXT = "--stub_file_name", "--module_id_file_name", "--gen_device_file_name"
_WRITTEN = ("-o", "-olto", STUB)
_WRITTEN_BUT_UNUSED = ("--gen_c_file_name", DEVICE_TEXT)
_PATH_IN_WORD = re.compile(r"(-f\w+-prefix-map=)(.*)(=[^=]*)|(-I|)(.*)()", re.DOTALL)


@dataclass
class Result:
    finished: Finished
    seen: Observation = field(default_factory=Observation)
    stored: bool = False  # It came from the store.

    @property
    def can_be_stored(self) -> bool:
        """A pass that writes more than we know of could not be brought back whole."""
        return not (self.finished.status or self.seen.inputs.doubts or self.seen.outputs)


class PassRunner:
    def __init__(self, context: StepContext, plan: Plan, cwd: str, expected_peak: int) -> None:
        self.context, self.store = context, context.project.store
        self.plan, self.cwd, self.expected_peak = plan, cwd, expected_peak
        self.ignored = [context.layout.name(self.path(name)) for name in plan.temporaries]
        inherited = context.environment.get("PATH", "")
        self._toolkit = {k: v.removesuffix(inherited) for k, v in plan.variables.items()}

    def path(self, name: str) -> str:
        return os.path.join(self.cwd, name)

    def add_temporary(self, name: str) -> str:
        """Returns its path."""
        self.plan.temporaries.append(name)
        self.ignored.append(self.context.layout.name(self.path(name)))
        return self.path(name)

    def portable(self, word: str) -> str:
        """A word of a pass, with the folder of the path that it gives replaced by a name."""
        found = _PATH_IN_WORD.fullmatch(word)
        assert found is not None
        option, path, rest = (part for part in found.groups() if part is not None)
        return option + self.context.layout.portable(path) + rest

    def shell(self, line: str, environment: dict[str, str], has_room: bool = False) -> Finished:
        # nvcc extends the loader's and the shell's search paths for its tools.
        argv, environment = ["/bin/sh", "-c", line], environment | self.plan.variables
        if has_room:
            return self.context.processes.run(argv, self.cwd, environment)
        return self.context.run_pass(argv, self.cwd, environment, self.expected_peak)

    def observed(
        self,
        line: str,
        recording: Recording | None = None,
        output: str = "",
        has_room: bool = False,
    ) -> Result:
        """`output` is a file that the pass is known to leave, beside temporary ones.

        With `has_room`, the caller has taken its place in the budget.
        """
        ignored = [*self.ignored, self.context.layout.name(output)] if output else self.ignored
        started = time.time_ns()
        with nullcontext(recording) if recording else self.context.recording() as used:
            finished = self.shell(line, used.environment, has_room)
            seen = self.context.observer.observe(used, COMPILER, started, ignored)
        seen.outputs = [name for name in seen.outputs if name not in ignored]
        return Result(finished, seen)

    def outputs(self, each: Pass) -> dict[str, str]:
        makes_id = "--gen_module_id_file" in each.words
        options = (*_WRITTEN, MODULE_ID) if makes_id else _WRITTEN
        return {option: each.value(option) for option in options if each.value(option)}

    def given(self, each: Pass) -> list[str]:
        written = [*self.outputs(each).values(), *map(each.value, _WRITTEN_BUT_UNUSED)]
        return [
            word for word in each.words if word in self.plan.temporaries and word not in written
        ]

    def command_key(self, each: Pass) -> str:
        """Temporary names differ with the set of architectures, and reach no output that is used.

        With debug information they may, so then they stay in the key.
        """
        is_debug = any(word.startswith(("-g", "--device-debug")) for word in each.words)
        words = ["" if w in self.plan.temporaries and not is_debug else w for w in each.words]
        folder = self.cwd if each.kind == CICC or is_debug else ""
        return documents.digest_value(["pass", 1, words, self._toolkit, folder])

    def content_key(self, each: Pass) -> str:
        given = [self.context.project.digests.file(self.path(name)) for name in self.given(each)]
        return documents.digest_value([self.command_key(each), given])

    def entries(self, key: str) -> Iterator[documents.Document]:
        now = self.context.cache.sources_now()
        for path, entry in units.candidates(self.store, key):
            if now.holds(entry["sources"]) and self.context.cache.system_holds(entry["system"]):
                mark_used(path)
                yield entry

    def restore(self, entry: documents.Document, outputs: dict[str, str]) -> Result | None:
        for option, name in outputs.items():
            if not self.store.get_file(entry["outputs"][option]["digest"], self.path(name), 0o666):
                return None
        seen = Observation()
        seen.inputs = Inputs(entry["sources"], self.store.get_table(entry["system"]))
        seen.programs = entry["programs"]
        return Result(Finished(0, entry["stdout"], entry["stderr"], entry["peak"]), seen, True)

    def fetch(self, key: str, each: Pass) -> Result | None:
        restored = (self.restore(entry, self.outputs(each)) for entry in self.entries(key))
        return next(filter(None, restored), None)

    def save(self, key: str, result: Result, files: dict[str, str]) -> None:
        if not result.can_be_stored:
            return
        digests = {}
        for option, name in files.items():
            digest = self.context.project.digests.file(self.path(name))
            if digest is None or not self.store.put_file(self.path(name), digest):
                return
            digests[option] = digest
        self.add(key, result, digests)

    def add(self, key: str, result: Result, digests: dict[str, str], **more: object) -> None:
        """`digests` names a blob in the store for each output."""
        entry = {
            "sources": result.seen.inputs.sources,
            "system": self.store.put_table(result.seen.inputs.system),
            "programs": result.seen.programs,
            "outputs": {option: {"digest": digest} for option, digest in digests.items()},
            "stdout": result.finished.stdout,
            "stderr": result.finished.stderr,
            "peak": result.finished.peak,
        }
        units.add(self.store, key, entry | more)
