"""Reads the output of nvcc's front end, ptxas, nvlink, gcc, clang, the linkers and CMake.

Every line ends up in a diagnostic or comes back as text, bar the tallies that only count them.
"""

from __future__ import annotations

import os
import re

from buildkit.compile.diagnostics.model import ERROR, TEXT, WARNING, Diagnostic
from buildkit.compile.diagnostics.sources import source_lines

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_RELAYED = re.compile(r"^(?: *cargo::?warning=|warning: [\w-]+@[\w.+-]+: ?)")
_FRONT_END = re.compile(
    r"(?P<file>\S.*?)\((?P<line>\d+)\): (?:catastrophic |internal )?"
    r"(?P<severity>[Ee]rror|[Ww]arning|note|remark)(?: #(?P<code>\d+)(?:-D)?)?: (?P<message>.*)"
)
_GCC = re.compile(
    r"(?P<file>\S.*?):(?P<line>\d+):(?:(?P<column>\d+):)? (?:fatal |internal compiler )?"
    r"(?P<severity>[Ee]rror|[Ww]arning|note): (?P<message>.*)"
)
_CUDA_TOOL = re.compile(
    r"(?P<tool>ptxas|nvlink|nvcc|fatbinary)(?: .*, line \d+;)? (?P<severity>error|fatal|warning)"
    r" *: (?P<message>.*)"
)
_LD = r"(?:\S*/)?(?:[\w-]+-)?(?:ld(?:\.\w+)?|mold)"
_SYMBOL = re.compile(
    rf"(?:{_LD}: )?(?:(?P<where>.*?): )??(?:error: )?(?P<message>(?:undefined reference to"
    r"|undefined symbol:|multiple definition of|duplicate symbol:) .*)"
)
_LINKER = re.compile(
    rf"{_LD}: (?:(?P<severity>error|warning): |(?=cannot |unrecognized ))(?P<message>.*)"
)
_DRIVER = re.compile(
    r"(?P<tool>cc1\w*|collect2|lto1|<command-line>|\S*(?:gcc|[gc]\+\+|cc|clang)(?:-[\d.]+)?): "
    r"(?:fatal )?(?P<severity>error|warning): (?P<message>.*)"
)
_CMAKE = re.compile(
    r"CMake (?:Deprecation )?(?P<severity>Error|Warning)(?: \(\w+\))?"
    r"(?: (?:at|in) (?P<file>.+?)(?::(?P<line>\d+))?(?: \(\w+\))?)?: ?(?P<message>.*)"
)
_CONTEXT = re.compile(
    r"In file included from .*| +from .*:\d+[,:]| +inlined from .*|In (?:\w+ )?function .*"
    r"|\S.*: (?:[Ii]n |At )(?:[\w ]*function|instantiation|substitution|[\w ]*structor|global|top)"
    r".*:|\S.*:\d+: {3}(?:required|recursively|in) .*"
)
_GCC_EXCERPT = re.compile(r" *(\d*|\+\+\+) \|[ +]?(.*)")
_CARET = re.compile(r"\s*\^\s*")
_TALLY = re.compile(
    r"\d+ (?:catastrophic )?errors? (?:and .* )?detected in the compilation of .*"
    r"|[Cc]ompilation terminated\.|Remark: The warnings can be suppressed with .*"
    r"|\d+ (?:warning|error)s? (?:and \d+ errors? )?generated\."
)
# These say only that something above went wrong.
_AFTERMATH = re.compile(r"ld returned \d+ exit status|Ptx assembly aborted|linker command failed")
_PATTERNS = (_FRONT_END, _GCC, _CUDA_TOOL, _SYMBOL, _LINKER, _DRIVER, _CMAKE)
_LONGEST_HEAD = 4000  # Of a line, for patterns that would take long to fail on a huge one.


def parse(text: str, cwd: str = "") -> list[Diagnostic]:
    """Each diagnostic once, in order. Relative file names are taken from `cwd`."""
    reader = _Reader(cwd)
    for line in text.split("\n") if text else ():
        reader.take(_RELAYED.sub("", _COLOUR.sub("", line.removesuffix("\r"))))
    reader.flush_context()
    errors = [each for each in reader.found if each.severity == ERROR]
    has_cause = any(not _AFTERMATH.match(each.message) for each in errors)
    unique: dict[object, Diagnostic] = {}
    for index, each in enumerate(reader.found):
        if not (has_cause and each.severity == ERROR and _AFTERMATH.match(each.message)):
            unique.setdefault(index if each.severity == TEXT else each.key, each)
    return list(unique.values())


class _Reader:
    def __init__(self, cwd: str) -> None:
        self.cwd = cwd
        self.found: list[Diagnostic] = []
        self.context: list[str] = []
        self.open: Diagnostic | None = None  # The one that further lines may belong to.
        self.style: re.Pattern[str] | None = None
        self.in_note = False

    def take(self, line: str) -> None:
        if not line.strip():
            if self.style is _FRONT_END:
                self.open = None
            elif self.found and self.found[-1].severity == TEXT:
                self.found.append(Diagnostic(TEXT, ""))
        elif _TALLY.fullmatch(line):
            self.open = None
        elif len(line) <= _LONGEST_HEAD and _CONTEXT.fullmatch(line):
            self.context.append(line)
        elif self.open and not self.context and line.startswith((" ", "\t", ">>>", "Call Stack")):
            self._continue(self.open, line)
        elif not self._begin(line):
            self.flush_context()
            self.open = self.style = None
            self.found.append(Diagnostic(TEXT, line))

    def flush_context(self) -> None:
        self.found += [Diagnostic(TEXT, line) for line in self.context]
        self.context = []

    def _begin(self, line: str) -> bool:
        matches = (pattern.fullmatch(line[:_LONGEST_HEAD]) for pattern in _PATTERNS)
        match = next(filter(None, matches), None)
        if match is None:
            return False
        fields = {name: value for name, value in match.groupdict().items() if value}
        severity = fields.get("severity", ERROR).lower()
        if severity == "note":
            if self.open is None:
                return False
            self.open.notes += [*self.context, line]
            self.context, self.in_note = [], True
            return True
        if where := re.fullmatch(r"(?:.*\.o:)?(.+):(\d+)", fields.get("where", "")):
            fields["file"], fields["line"] = where.groups()
        elif "where" in fields and not self.context:
            self.context = [fields["where"] + ":"]
        new = Diagnostic(
            ERROR if severity in ("error", "fatal") else WARNING,
            fields.get("message", "") + line[_LONGEST_HEAD:],
            file=fields.get("file", ""),
            line=int(fields.get("line", "0")[:9]),
            column=int(fields.get("column", "0")[:9]),
            code=fields.get("code", ""),
            tool=fields.get(
                "tool", {_CMAKE: "cmake", _SYMBOL: "ld", _LINKER: "ld"}.get(match.re, "")
            ),
            context=self.context,
        )
        # CMake's names are relative to the source folder, and not to where it runs.
        if new.file and match.re is not _CMAKE:
            new.file = os.path.normpath(os.path.join(self.cwd, new.file))
            new.source_line = "".join(source_lines(new.file)[new.line - 1 : new.line])
        self.found.append(new)
        self.open, self.style, self.context, self.in_note = new, match.re, [], False
        return True

    def _continue(self, current: Diagnostic, line: str) -> None:
        if self.style is _CMAKE and not current.message:
            current.message = line.strip()
        elif self.in_note or self.style not in (_FRONT_END, _GCC):
            current.notes.append(line)
        elif self.style is _FRONT_END and _CARET.fullmatch(line) and current.notes:
            _place_caret(current, current.notes.pop()[2:], line.index("^") - 2)
        elif (excerpt := _GCC_EXCERPT.fullmatch(line)) and excerpt[1] == str(current.line):
            current.source_line = excerpt[2]  # As the compiler read it, and counted its columns.
        elif not (excerpt and not excerpt[1] and set(excerpt[2]) <= set(" ^~")):
            current.notes.append(line)


def _place_caret(diagnostic: Diagnostic, echo: str, at: int) -> None:
    """nvcc shows the line with its macros expanded, so its token is looked up in the real one."""
    token = re.match(r"\w+|\S", echo[at:])
    if not diagnostic.source_line:
        diagnostic.source_line, diagnostic.column = echo, at + 1
    elif token:
        word = re.escape(token[0])
        pattern = re.compile(rf"\b{word}\b" if re.match(r"\w", token[0]) else word)
        theirs = [found.start() for found in pattern.finditer(echo)]
        ours = [found.start() for found in pattern.finditer(diagnostic.source_line.split("//")[0])]
        if len(theirs) == len(ours) and at in theirs:
            diagnostic.column = ours[theirs.index(at)] + 1
        elif not ours:
            diagnostic.notes.append(f"      expands to: {echo.strip()}")
