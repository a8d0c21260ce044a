"""Times a command against stored builds, in turns, and proves which build each run loaded."""

from __future__ import annotations

import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from buildkit.base import documents
from buildkit.base.errors import BuildkitError, UsageError
from buildkit.binary.contents import read_if_binary
from buildkit.freshness.records import is_intact
from buildkit.observe.recorder import native_helper
from buildkit.project.environment import which
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project, Record
from buildkit.workflows.pinning import command_for, environment_for


@dataclass
class Contender:
    name: str
    record: Record
    values: list[float] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)  # Fingerprints.


class Comparison:
    """With a `metric`, its last match in the output is measured instead of the wall time."""

    def __init__(
        self,
        project: Project,
        contenders: list[Contender],
        argv: list[str],
        metric: re.Pattern[str] | None,
    ) -> None:
        self.project, self.contenders, self.argv, self.metric = project, contenders, argv, metric
        made = [manifest for record in project.records() for manifest in record.manifests]
        self._ours = {manifest["fingerprint"] for manifest in made}
        self._fingerprints: dict[tuple[str, int], str | None] = {}

    def run(self, rounds: int, warm_up: int, on_round: Callable[[int], None]) -> None:
        store = self.project.store
        source = os.path.join(os.path.dirname(__file__), "loaded_files.c")
        with locked(store, IN_USE, shared=True), tempfile.TemporaryDirectory() as scratch:
            for each in self.contenders:
                if not all(is_intact(self.project, m) for m in each.record.manifests):
                    cause = "its files in the store are damaged or gone"
                    fix = "check out its sources and run `buildkit build`"
                    raise UsageError(f"cannot run {each.name}", cause, fix)
            auditor = native_helper(store.path("tools"), source, ["-O1", "-shared", "-fPIC"])
            os.symlink(auditor, f"{scratch}/auditor.so")  # LD_AUDIT cannot hold just any path.
            for number in range(-warm_up, rounds):
                on_round(number)
                # Each takes its turn at going first, since the place in a round has an effect.
                first = number % len(self.contenders)
                for each in self.contenders[first:] + self.contenders[:first]:
                    value = self._once(each, scratch)
                    each.values += [value] if number >= 0 else []

    def _once(self, contender: Contender, scratch: str) -> float:
        argv, environment = (
            command_for(contender.record, self.argv),
            environment_for(contender.record),
        )
        audit = [f"{scratch}/auditor.so", environment.get("LD_AUDIT", "")]
        environment |= {"LD_AUDIT": ":".join(filter(None, audit))}
        environment["BUILDKIT_PIN"] = contender.record.id
        environment["BUILDKIT_LOADED"] = log = f"{scratch}/loaded"
        documents.write_bytes(log, b"")
        with open(f"{scratch}/output", "w+b") as output:
            started = time.perf_counter()
            try:
                status = subprocess.call(
                    argv, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                )
            except OSError as error:
                fix = "name a program on PATH, or one of the project's targets"
                raise UsageError(f"cannot run {argv[0]}", error.strerror or "", fix) from None
            seconds = time.perf_counter() - started
            output.seek(0)
            said = os.fsdecode(output.read())
        if status != 0:
            last = "".join(f"\n         {line}" for line in said.splitlines()[-6:])
            subject = f"the command failed with {contender.name}"
            fix = f"try it alone, with BUILDKIT_PIN={contender.record.id[:8]}"
            raise BuildkitError(subject, f"it exited with status {status}{last}", fix)
        loaded = os.fsdecode(documents.read_bytes(log)).split("\0")[:-1]
        # A static program has no loader to ask, but we know what we started.
        self._insist_on(contender, {*loaded, which(argv[0], environment) or argv[0]})
        return self._metric_in(said, self.metric) if self.metric else seconds

    def _fingerprint_of(self, path: str) -> str | None:
        folder = os.path.dirname(path)
        try:
            key = (path, os.stat(path).st_ctime_ns)
        except OSError:
            return None
        if key not in self._fingerprints:
            binary = read_if_binary(path)
            stored = os.path.dirname(folder) == self.project.store.path("artifacts")
            by_folder = os.path.basename(folder) if stored else None
            self._fingerprints[key] = (
                binary and binary.link_stamp and binary.fingerprint
            ) or by_folder
        return self._fingerprints[key]

    def _insist_on(self, contender: Contender, paths: set[str]) -> None:
        manifests = contender.record.manifests
        own = {manifest["fingerprint"] for manifest in manifests}
        file_names = {name for manifest in manifests for name in manifest["files"]}
        subject = f"the command did not run the build {contender.name}"
        example = next((each["target"] for each in manifests if each["requested"]), "TARGET")
        fix = f"name the target, as in `-- {example}` or `{{{example}}}`, and not a path to a copy"
        used = set()
        for path in sorted(paths):
            fingerprint = self._fingerprint_of(path)
            if fingerprint and fingerprint in own:
                used.add(fingerprint)
            elif fingerprint in self._ours or (
                fingerprint and os.path.basename(path) in file_names
            ):
                raise BuildkitError(subject, f"it loaded {path}, which is of another build", fix)
        if not used:
            raise BuildkitError(subject, "it loaded none of that build's files", fix)
        contender.loaded |= used

    def _metric_in(self, output: str, metric: re.Pattern[str]) -> float:
        matches = list(metric.finditer(output))
        text = matches[-1][min(metric.groups, 1)] if matches else ""
        try:
            if 0 < float(text) < math.inf:
                return float(text)
        except (TypeError, ValueError):
            pass
        cause = f"it matches {text!r}" if matches else "nothing in the output matches"
        fix = r"put the number in the first group, as in 'took ([\d.]+) ms'"
        raise UsageError("--metric finds no positive number", cause, fix)
