"""Turns what compilers, linkers and CMake print into diagnostics, and explains the cryptic ones."""

from __future__ import annotations

from buildkit.compile.diagnostics.explanations import explain
from buildkit.compile.diagnostics.model import ERROR, TEXT, WARNING, Diagnostic
from buildkit.compile.diagnostics.parsing import parse
from buildkit.compile.events import StepEvent

__all__ = ["ERROR", "TEXT", "WARNING", "Diagnostic", "of_step", "parse"]

_MOST_EXPLAINED = 20  # An explanation reads files, and one typo can cause a thousand errors.


def of_step(event: StepEvent) -> list[Diagnostic]:
    # What CMake prints to standard output is chatter, which the log keeps.
    texts = [event.stderr] if event.kind == "configure" else [event.stdout, event.stderr]
    found = parse("\n".join(text.rstrip("\n") for text in texts if text.strip()), event.cwd)
    for each in found:
        each.unit = event.label
        each.failed_pass = event.failed_pass if each.severity == ERROR else ""
    for each in [each for each in found if each.severity != TEXT][:_MOST_EXPLAINED]:
        each.explanation = explain(each, event)
    return found
