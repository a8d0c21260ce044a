"""Answers CMake's compiler probes and `try_compile` builds from the store.

CMake still decides what to ask, and writes each trial's files. A probe is found by its command and
those files, less their random names, and is used while the facts observed when it ran still hold.
Those facts become the configure's own.
"""

from __future__ import annotations

import os
import re
import time

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.cache import StepCache
from buildkit.compile.command import family_of
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.go_between import Asker
from buildkit.drivers.cmake.presets import about_environment
from buildkit.observe.facts import Facts, Inputs, merge, without_generated
from buildkit.observe.observer import COMPILER
from buildkit.observe.recorder import Recording
from buildkit.project.layout import is_generated, is_within
from buildkit.store import tally, units
from buildkit.store.store import mark_used

_RANDOM = re.compile(r"TryCompile-\w{6}|cmTC_[0-9a-f]{5}")
_QUOTED_PATH = re.compile(r'"(\0\d+\0[^"\\ ]*)"')
_LINKER = re.compile(r"(?:.*-)?(?:ld(?:\.\w+)?|gfortran(?:-[\d.]+)?)")
_UNREAD = re.compile(r"/(?:CMakeCache\.txt|\.ninja_\w+)$|/CompilerIdCUDA/tmp/")
_PASSING_TROUBLE = re.compile(
    r"(?i)no space|quota|size limit|too large|too many open|cannot allocate|out of memory"
    r"|memory exhausted|temporarily|killed|licen[sc]e"
)


def _command_of(asker: Asker) -> list[str] | None:
    """None unless it is a probe."""
    path, argv, name = asker.path, asker.argv, os.path.basename(asker.path)
    # For a script, the kernel has put its interpreter and one option in front.
    arguments = argv[argv.index(path, 1) + 1 :] if path in argv[1:3] else argv[1:]
    if name == "ninja":
        is_probe = "/CMakeFiles/" in asker.cwd and not {"-t", "--version"} & set(arguments)
    else:
        is_probe = bool(family_of(name) or _LINKER.fullmatch(name) or "/CompilerId" in asker.cwd)
    inputs = {
        word for before, word in zip(["", *arguments], arguments, strict=False) if before != "-o"
    }
    return [path, *arguments] if is_probe and not inputs & {"-", "/dev/stdin"} else None


class _Trial:
    """One probe, and the names that differ each time it is asked."""

    def __init__(self, runner: Runner, asker: Asker, command: list[str]) -> None:
        self.layout, self.cwd, self.command = runner.layout, asker.cwd, command
        self.has_own_folder = "/CMakeFiles/" in self.cwd and is_generated(
            self.layout.name(self.cwd)
        )
        random = dict.fromkeys(_RANDOM.findall(" ".join([self.cwd, *command])))
        places = sorted(enumerate(filter(None, self.layout.folders)), key=lambda p: -len(p[1]))
        self._marks = [(f"\0{at}\0", folder) for at, folder in places]
        self._marks += [(f"\0{name[:4]}\0", name) for name in random]

    def portable(self, text: str) -> str:
        for mark, actual in self._marks:
            text = text.replace(actual, mark)
        return text

    def local(self, text: str) -> str:
        for mark, actual in self._marks:
            text = text.replace(mark, actual)
        return text

    def is_own(self, name: str) -> bool:
        return self.has_own_folder and is_within(self.layout.path(name), self.cwd)

    def _portable_text(self, path: str) -> str:
        text = os.fsdecode(documents.read_bytes(path))
        if not path.endswith(".ninja"):
            return self.portable(text)
        for folder in filter(None, self.layout.folders):  # One with a space is escaped or quoted.
            text = text.replace(folder.replace(" ", "$ "), folder)
        return _QUOTED_PATH.sub(r"\1", self.portable(text))

    def key(self) -> str:
        given = {}
        for folder, _, leaves in os.walk(self.cwd) if self.has_own_folder else ():
            for path in (f"{folder}/{leaf}" for leaf in leaves):
                if not _UNREAD.search(path) and os.path.isfile(path):
                    text = self._portable_text(path)
                    given[self.portable(path)] = documents.digest_bytes(os.fsencode(text))
        spelled = list(map(self.portable, [self.cwd, *self.command]))
        return documents.digest_value(["probe", 1, spelled, given])

    def names_folder(self, output: str) -> bool:
        """As a program for `try_run` may, which then would read another clone's files."""
        data = documents.read_bytes(self.layout.path(output))
        own = os.fsencode(self.cwd) if self.has_own_folder else b"\0"
        return self.layout.mentioned_in(data.replace(own, b"\0"))


class Probes:
    """`outputs` names the files that they left outside their own folders."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._store = runner, runner.project.store
        self._caches: dict[frozenset[tuple[str, str]], StepCache] = {}
        self._sources: list[Facts] = []
        self._systems: dict[str, Facts] = {}
        self.outputs: list[str] = []

    def inputs(self) -> Inputs:
        """CMake made each probe's environment from ours, so the facts are about ours."""
        system = about_environment(merge(self._systems.values()), self._runner.cache.sources_now())
        return Inputs(without_generated(merge(self._sources)), system)

    def answer(self, asker: Asker) -> Finished | None:
        if os.path.basename(asker.path) == "ninja" and {"recompact", "restat"} & {*asker.argv[:5]}:
            return Finished(0)  # A new tree has no log to tidy, and Ninja would refuse $(MAKE).
        command = _command_of(asker)
        if command is None:
            return None
        setting = frozenset(asker.environment.items())
        if setting not in self._caches:
            runner = self._runner
            self._caches[setting] = StepCache(runner.project, runner.layout, asker.environment)
        trial, cache = _Trial(self._runner, asker, command), self._caches[setting]
        key = trial.key()
        return self._restore(trial, cache, key) or self._run(trial, cache, key)

    def _take(self, trial: _Trial, sources: Facts, table: str, outputs: list[str]) -> None:
        self._sources.append(sources)
        self._systems[table] = self._store.get_table(table) or {}
        self.outputs += [name for name in outputs if not trial.is_own(name)]

    def _restore(self, trial: _Trial, cache: StepCache, key: str) -> Finished | None:
        now = cache.sources_now()
        for path, entry in units.candidates(self._store, key, units.PROBES):
            if not (now.holds(entry["sources"]) and cache.system_holds(entry["system"])):
                continue
            outputs = {trial.local(name): each for name, each in entry["outputs"].items()}
            if all(
                self._store.get_file(each["digest"], trial.layout.path(name), each["mode"])
                for name, each in outputs.items()
            ):
                mark_used(path)
                self._take(trial, entry["sources"], entry["system"], list(outputs))
                tally.count(self._store, {"probe_hits": 1, "seconds_saved": entry["seconds"]})
                stdout, stderr = map(trial.local, entry["said"])
                return Finished(entry["status"], stdout, stderr)
        return None

    def _run(self, trial: _Trial, cache: StepCache, key: str) -> Finished:
        runner, started = self._runner, time.time_ns()
        with Recording(runner.library, cache.environment, runner.processes.scratch) as recording:
            finished = runner.processes.run(trial.command, trial.cwd, recording.environment)
            seconds = round((time.time_ns() - started) / 1e9, 3)
            seen = runner.observer.observe(recording, COMPILER, started)
        sources = {
            fact: value
            for fact, value in seen.inputs.sources.items()
            if fact.startswith("blind:") or not trial.is_own(fact.partition(":")[2])
        }
        outputs = [name for name in seen.outputs if not _UNREAD.search(name)]
        is_plain = all(map(is_generated, outputs)) and not any(
            os.path.islink(trial.layout.path(name)) for name in outputs
        )
        about = ["host:cpu", "host:gpu"]  # Any of them may ask what `native` means.
        about += ["host:folder"] if is_plain and any(map(trial.names_folder, outputs)) else []
        now = cache.sources_now()
        system = {**seen.inputs.system, **{fact: now.value(fact) for fact in about}}
        table = self._store.put_table(system)
        self._take(trial, sources, table, outputs)
        tally.count(self._store, {"probe_misses": 1})
        said = [finished.stdout, finished.stderr]
        may_pass = finished.status > 125 or (
            finished.status and _PASSING_TROUBLE.search("".join(said))
        )
        if is_plain and not may_pass and not Inputs(sources, system).doubts:
            entry = {"sources": sources, "system": table, "status": finished.status}
            entry |= {"said": list(map(trial.portable, said)), "seconds": seconds}
            self._save(trial, key, entry, outputs)
        return finished

    def _save(self, trial: _Trial, key: str, entry: documents.Document, names: list[str]) -> None:
        outputs = {}
        for name in names:
            path = trial.layout.path(name)
            digest = self._store.put(documents.read_bytes(path))
            outputs[trial.portable(name)] = {
                "digest": digest,
                "mode": os.stat(path).st_mode & 0o777,
            }
        units.add(self._store, key, {**entry, "outputs": outputs}, units.PROBES)
