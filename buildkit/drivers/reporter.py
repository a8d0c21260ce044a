"""Shows a build's progress. A driver tells one `Reporter` everything, one call at a time."""

from __future__ import annotations

import dataclasses
import os
import re
import sys
import textwrap
from typing import Any, TextIO

from buildkit.base.errors import BuildFailed, BuildkitError, printable
from buildkit.compile import diagnostics, events
from buildkit.compile.diagnostics import ERROR, TEXT, WARNING, Diagnostic
from buildkit.compile.diagnostics.model import short_path
from buildkit.compile.events import StepEvent
from buildkit.observe.facts import describe

_VERBS = {
    "configure": "configure",
    "compile": "compile",
    "device-link": "device-link",
    "link": "link",
    "archive": "archive",
    "command": "run",
    "check": "check",
}
_COLOURS = {ERROR: "1;31", WARNING: "1;35"}
_LAST_LINES = 10  # All that `| tail` leaves of a failed build.
_INDENT = " " * len("  cause: ")


def event_from_json(line: dict[str, Any]) -> StepEvent:
    """The event in one line of BUILDKIT_EVENTS."""
    event = StepEvent("", "", "", [], "")
    vars(event).update(
        {name: line[name] for name in vars(event) if name in line.keys() - {"reasons"}}
    )
    return event


def _first_error(found: list[Diagnostic]) -> Diagnostic | None:
    return next((each for each in found if each.severity == ERROR), None)


def _wrapped(text: str) -> list[str]:
    glued = re.sub(r"`.*?`", lambda code: code[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, 80 - len(_INDENT), break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _pass_named(name: str) -> str:
    side, _, rest = name.partition(" ")
    if side == "device":
        return f" (device pass, {rest.removesuffix(' preprocess')})"
    return " (host pass)" if side == "host" else f" ({name.replace(' ', ', ')})" if name else ""


def _unparsed_cause(event: StepEvent) -> str:
    lines = (event.stderr + "\n" + event.stdout).splitlines()
    said = next((line for line in lines if re.search(r"(?i)error|fatal", line)), None)
    return " ".join(said.split()) if said else f"it exited with status {event.status}"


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
        """The error for a build whose steps failed. It holds the first error, and is short."""
        first = failed[0]
        subject = f"cannot {_VERBS[first.kind]} {first.label}{_pass_named(first.failed_pass)}"
        log = f"the full log is {short_path(log)}"
        if first.outcome == events.KILLED:
            cause = "it was killed, most likely for lack of memory"
            return BuildFailed(subject, cause, f"build again with a lower -j\n{_INDENT}{log}")
        error = _first_error(diagnostics.of_step(first))
        fix = [*_wrapped((error and error.explanation) or "correct that and build again"), log]
        cause_lines = [error.headline(), *error.excerpt()] if error else [_unparsed_cause(first)]
        if error and (more := list(map(short_path, error.context + error.notes))):
            if 1 + len(cause_lines) + len(more) + len(fix) <= _LAST_LINES:
                cause_lines += [_INDENT + line.strip() for line in more]
            else:
                self.remark("\n".join(["the first error, which is below, comes with this:", *more]))
        return BuildFailed(subject, "\n".join(cause_lines), f"\n{_INDENT}".join(fix))

    def diagnostics(self) -> list[dict[str, Any]]:
        """What has been shown, for JSON."""
        return []


class Progress(Reporter):
    """One live line on a terminal, and plain lines elsewhere. Each diagnostic is shown once.

    The first error is kept back for `failure`, so that it is the last thing on the screen.
    """

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream or sys.stderr
        self.live = self.stream.isatty() and os.environ.get("TERM") != "dumb"
        self.coloured = self.live and not os.environ.get("NO_COLOR")
        self.events: list[StepEvent] = []
        self.shown: dict[object, Diagnostic] = {}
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
        self.events.append(event)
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
        found = diagnostics.of_step(event)
        is_first_failure = event is next((e for e in self.events if not e.succeeded), None)
        if is_first_failure and event.outcome == events.FAILED and (last := _first_error(found)):
            self.shown[last.key] = last
        for each in found:
            key = len(self.shown) if each.severity == TEXT else each.key
            if key not in self.shown:
                self.shown[key] = each
                self._show_diagnostic(each)
        self._draw()

    def _show_diagnostic(self, each: Diagnostic) -> None:
        if each.severity == TEXT:
            self.show(each.message)
            return
        before, after = (map(short_path, lines) for lines in (each.context, each.notes))
        lines = [*before, each.headline(), *each.excerpt(), *after]
        if each.explanation:
            lines.append("  fix:   " + f"\n{_INDENT}".join(_wrapped(each.explanation)))
        self.show("\n".join(lines), each.severity)

    def diagnostics(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(each) for each in self.shown.values()]

    def remark(self, text: str) -> None:
        self.show(text)
        self._draw()

    def close(self) -> None:
        self.running.clear()
        self._draw()

    def show(self, text: str, severity: str = "") -> None:
        """Prints lasting lines above the live one."""
        text = printable(text)
        if severity and self.coloured:
            text = text.replace(f" {severity}:", f" \x1b[{_COLOURS[severity]}m{severity}:\x1b[m", 1)
        self.stream.write(("\r\x1b[K" if self.live else "") + text + "\n")
        self.stream.flush()

    def _draw(self) -> None:
        if not self.live:
            return
        count = f"[{self.done}/{self.total}] " if self.total else ""
        line = count + ", ".join(self.running.values()) if self.running else ""
        width = os.get_terminal_size(self.stream.fileno()).columns or 80
        self.stream.write("\r\x1b[K" + printable(line.replace("\n", " "))[: width - 1])
        self.stream.flush()


def default_reporter() -> Reporter:
    return Progress()
