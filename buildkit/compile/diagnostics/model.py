"""One diagnostic, and how it reads."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

ERROR, WARNING = "error", "warning"
TEXT = "text"  # Output that is no diagnostic that we know. Its `message` is the line as it was.


def short_path(text: str) -> str:
    """A path, or a line that has some, made relative to the current folder where it lies there."""
    try:
        here = os.getcwd()
    except OSError:
        return text
    return re.sub(rf"(?<!\S){re.escape(here)}/", "", text)


@dataclass
class Diagnostic:
    severity: str
    message: str
    file: str = ""
    line: int = 0  # From 1, as is `column`; 0 if unknown.
    column: int = 0
    code: str = ""  # nvcc's number, for -diag-suppress.
    tool: str = ""  # Named where there is no file to name.
    source_line: str = ""
    context: list[str] = field(default_factory=list)  # Printed before it: includes, the function.
    notes: list[str] = field(default_factory=list)  # Printed after it.
    unit: str = ""
    failed_pass: str = ""
    explanation: str = ""

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the copies that each pass, architecture and including unit prints."""
        where = (self.file, self.line, self.column) if self.file else tuple(self.context)
        return self.severity, self.message, *where

    def headline(self) -> str:
        place = [short_path(self.file), *(str(n) for n in (self.line, self.column) if n)]
        where = ":".join(place) if self.file else self.tool
        code = f" [#{self.code}]" if self.code else ""
        return f"{where}: {self.severity}: {self.message}{code}"

    def excerpt(self) -> list[str]:
        if not self.source_line.strip():
            return []
        lines = [f"{self.line:>5} | {self.source_line.expandtabs()}"]
        if self.column:
            indent = len(self.source_line[: self.column - 1].expandtabs())
            lines.append(f"{' ' * len(f'{self.line:>5}')} | {' ' * indent}^")
        return lines
