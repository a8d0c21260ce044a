"""Shows a build's progress. A driver tells one `Reporter` everything, one call at a time."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from buildkit.compile import events
from buildkit.compile.events import StepEvent
from buildkit.errors import BuildFailed, BuildkitError, printable
from buildkit.inputs.facts import describe

_VERBS = {
    "configure": "configure",
    "compile": "compile",
    "device-link": "device-link",
    "link": "link",
    "archive": "archive",
    "command": "run",
}


class Reporter:
    """Shows nothing. A subclass overrides what it needs."""

    def planned(self, steps: int) -> None:
        """This many more steps will be looked at."""

    def started(self, kind: str, label: str) -> None:
        """A step is about to be fetched or run."""

    def finished(self, event: StepEvent) -> None:
        """A step ended."""

    def skipped(self) -> None:
        """A planned step turned out to be up to date."""

    def replayed(self, event: StepEvent) -> None:
        """A step that was already up to date had printed this when it ran."""

    def remark(self, text: str) -> None:
        """Something for the user that belongs to no step."""

    def close(self) -> None:
        """The build is over, however it ended."""

    def failure(self, failed: list[StepEvent], log: str) -> BuildkitError:
        """The error for a build whose steps failed."""
        first = failed[0]
        subject = f"cannot {_VERBS[first.kind]} {first.label}"
        if first.outcome == events.KILLED:
            cause = "it was killed, most likely for lack of memory"
            return BuildFailed(subject, cause, f"build again with a lower -j; the log is {log}")
        lines = (first.stderr + first.stdout).splitlines()
        marks = ("error", "undefined reference", "multiple definition", "fatal")
        at = next(
            (i for i, line in enumerate(lines) if any(m in line.lower() for m in marks)), None
        )
        if at is None:
            cause = f"it exited with status {first.status}"
        else:
            said = lines[at : at + (3 if first.kind == "configure" else 1)]
            cause = " ".join(" ".join(said).split())
        return BuildFailed(subject, cause, f"correct that and build again; the full log is {log}")


class Progress(Reporter):
    """One live line on a terminal, and plain lines elsewhere."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream or sys.stderr
        self.live = self.stream.isatty() and os.environ.get("TERM") != "dumb"
        self.done = self.total = 0
        self.running: dict[str, str] = {}

    def planned(self, steps: int) -> None:
        self.total += steps

    def started(self, kind: str, label: str) -> None:
        self.running[label] = f"{_VERBS[kind]} {label}"
        if not self.live and kind == "configure":
            self.show(self.running[label])
        self._draw()

    def finished(self, event: StepEvent) -> None:
        self.running.pop(event.label, None)
        if event.kind != "configure":
            self.done += 1
            if not self.live:
                verb = "reuse" if event.outcome == events.HIT else _VERBS[event.kind]
                why = f" ({describe(event.reasons, 2)})" if event.reasons else ""
                self.show(f"[{self.done}/{self.total}] {verb} {event.label}{why}")
        self.replayed(event)

    def skipped(self) -> None:
        self.total -= 1

    def replayed(self, event: StepEvent) -> None:
        # What CMake prints to standard output is chatter, which the log keeps.
        output = event.stderr if event.kind == "configure" else event.stdout + event.stderr
        if output.strip():
            self.show(output.rstrip("\n"))
        self._draw()

    def remark(self, text: str) -> None:
        self.show(text)
        self._draw()

    def close(self) -> None:
        self.running.clear()
        self._draw()

    def show(self, text: str) -> None:
        """Prints lasting lines above the live one."""
        self.stream.write(("\r\x1b[K" if self.live else "") + printable(text) + "\n")
        self.stream.flush()

    def _draw(self) -> None:
        if not self.live:
            return
        count = f"[{self.done}/{self.total}] " if self.total else ""
        line = count + ", ".join(self.running.values()) if self.running else ""
        width = os.get_terminal_size(self.stream.fileno()).columns or 80
        self.stream.write("\r\x1b[K" + printable(line)[: width - 1])
        self.stream.flush()


def default_reporter() -> Reporter:
    return Progress()
