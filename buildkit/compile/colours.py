"""Gives a compiler's messages the colours that they would have without buildkit.

gcc and clang are always asked for colours, so that one stored result serves a terminal and a log.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

FLAG = re.compile(r"-f(no-)?(?:diagnostics-color|color-diagnostics)(?:=(always|never|auto))?")
ALWAYS = "-fdiagnostics-color=always"
_ESCAPE = re.compile(r"\x1b\[[\d;]*[mK]")


def is_terminal(environment: Mapping[str, str]) -> bool:
    """Whether our own standard error is one that shows colours."""
    refused = environment.get("NO_COLOR") or environment.get("GCC_COLORS") == ""
    return os.isatty(2) and environment.get("TERM", "dumb") != "dumb" and not refused


def are_wanted(arguments: list[str], in_terminal: bool) -> bool:
    for argument in reversed(arguments):
        if "color" in argument and (flag := FLAG.search(argument)):
            return in_terminal if flag[2] == "auto" else not flag[1] and flag[2] != "never"
    return in_terminal


def removed(text: str) -> str:
    return _ESCAPE.sub("", text)
