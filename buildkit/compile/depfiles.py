"""Reads the dependency files that compilers write, in make's syntax."""

from __future__ import annotations

import re

_WORD = re.compile(r"(?:\\[ #]|\S)+")


def escaped(path: str) -> str:
    return re.sub(r"[ #]", r"\\\g<0>", path).replace("$", "$$")


def prerequisites(text: str) -> list[str]:
    """Those of the first rule."""
    rule = re.sub(r"\\\r?\n", " ", text).partition("\n")[0]
    words = _WORD.findall(re.split(r":(?:\s|$)", rule, maxsplit=1)[-1])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
