"""What a step reports when it ends."""

from __future__ import annotations

from buildkit.base.processes import Finished
from buildkit.observe.facts import Reason

HIT, RAN, FAILED, KILLED = "hit", "ran", "failed", "killed"


class StepEvent:
    """Holds plain values only, apart from `reasons`."""

    def __init__(self, kind: str, source: str, output: str, command: list[str], cwd: str) -> None:
        self.kind = kind  # configure, compile, device-link, link, archive or command.
        self.source = source  # Relative to the project; empty unless it is a compile.
        self.output = output
        self.command, self.cwd = command, cwd
        self.outcome = RAN  # HIT: nothing ran, and the output below is replayed.
        self.reasons: list[Reason] = []  # Why it could not be left as it was.
        self.status = 0
        self.started = self.ended = 0.0  # Seconds since the epoch.
        self.stdout = self.stderr = ""  # Raw; bytes that are not UTF-8 are lone surrogates.
        self.failed_pass = ""  # For nvcc: "host", "device compute_80", "ptxas sm_80" and so on.
        self.passes: list[tuple[str, float, float, bool]] = []  # Name, start, end, from the store.
        self.peak_memory = 0  # Bytes, of the largest process.
        self.remote: list[str] = []  # The passes that ran on other machines.

    def conclude(self, finished: Finished) -> None:
        self.status, self.peak_memory = finished.status, finished.peak
        self.stdout, self.stderr = finished.stdout, finished.stderr
        if finished.remote:
            self.remote.append(self.kind)
        if finished.status != 0:
            self.outcome = KILLED if finished.killed else FAILED

    @property
    def label(self) -> str:
        return self.source or self.output.removeprefix("<build>/")

    @property
    def succeeded(self) -> bool:
        return self.outcome in (HIT, RAN)
