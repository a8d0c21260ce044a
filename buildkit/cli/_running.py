"""Starts the command of `buildkit run` early, and loads what reports on it while it runs."""

from __future__ import annotations

import importlib
import sys

from buildkit.doctor.text import one_line
from buildkit.workflows.run import Run


def _say(text: str) -> None:
    print(one_line(f"buildkit: {text}"), file=sys.stderr, flush=True)


def run(words: list[str], require_cuda: bool = False, as_json: bool = False) -> int:
    running = Run(words, _say)
    attempt = running.run(as_json, lambda: importlib.import_module("buildkit.cli._run_report"))
    from buildkit.cli._run_report import report

    return report(running, attempt, require_cuda, as_json)
