"""What doctor reports."""

from __future__ import annotations

from dataclasses import dataclass, field

from buildkit.freshness.stamps import STALE, UNKNOWN, state_of
from buildkit.inputs.facts import Reason, describe


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str  # error, warning or note.
    path: str
    message: str
    fix: str


@dataclass(frozen=True)
class Library:
    path: str
    state: str  # fresh, stale or unknown.
    linked_into: list[str] = field(default_factory=list)


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    libraries: list[Library] = field(default_factory=list)

    def add_binary(self, path: str, reasons: list[Reason], fix: str) -> None:
        state = state_of(reasons)
        self.libraries.append(Library(path, state))
        if state in (STALE, UNKNOWN):
            severity = "error" if state == STALE else "warning"
            self.findings.append(Finding(state, severity, path, describe(reasons), fix))
