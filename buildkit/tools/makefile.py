"""Reads the rules of a makefile without running make, which would run its $(shell) calls.

Only the plain part of the language is understood. Whatever depends on the rest expands to OPAQUE,
so that callers can tell "names no header" from "cannot say".
"""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, field

from buildkit.project.foreign_files import text_of

NAMES = ("GNUmakefile", "makefile", "Makefile")
OPAQUE = "\x01"
_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([^\s:#=+?!]+)\s*([:+?!]*)=\s*(.*)")
_INNERMOST = re.compile(r"\$(?:\(([^$()]*)\)|\{([^${}]*)\}|([^({]))")
_WORD = re.compile(r"(?:\\ |\S)+")
_MOST_TEXT, _MOST_EXPANSIONS, _MOST_FILES = 1 << 20, 300_000, 20_000
_MOST_PRODUCED = 64 << 20  # Characters, by all expansions together.


@dataclass
class MakeRule:
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)


def _stem(pattern: str, word: str) -> str | None:
    head, percent, tail = pattern.partition("%")
    fits = word.startswith(head) and word[len(head) :].endswith(tail) if percent else word == head
    return word[len(head) : len(word) - len(tail)] if fits else None


def _substitute(pattern: str, replacement: str, text: str) -> str:
    stems = ((word, _stem(pattern, word)) for word in text.split())
    return " ".join(word if s is None else replacement.replace("%", s, 1) for word, s in stems)


class Makefile:
    """`folder` is where make runs."""

    def __init__(self, path: str, folder: str) -> None:
        self.folder = folder
        self.files: list[str] = []
        self.is_exact = True  # False if a rule or an included file could not be named.
        self._variables: dict[str, str] = {"CURDIR": folder, "CC": "cc", "CXX": "g++", "AR": "ar"}
        self._rules: dict[str, MakeRule] = {}
        self._patterns: list[tuple[str, MakeRule]] = []
        self._expansions = self._produced = 0
        self._read(path, 0)

    @property
    def targets(self) -> list[str]:
        return [*self._rules, *(p for rule in self._rules.values() for p in rule.prerequisites)]

    def _expand(self, text: str, automatic: dict[str, str] | None = None, depth: int = 0) -> str:
        def value(found: re.Match[str]) -> str:
            self._expansions += 1
            if depth > 16 or self._expansions > _MOST_EXPANSIONS or self._produced > _MOST_PRODUCED:
                return OPAQUE
            reference = found[1] or found[2] or found[3] or ""
            name, colon, change = reference.partition(":")
            if " " in name or OPAQUE in name:
                return self._call(*reference.partition(" ")[::2])
            raw = (automatic or {}).get(name) or self._variables.get(name, "")
            result = "\x02" if name == "$" else self._expand(raw, automatic, depth + 1)
            self._produced += len(result)
            old, _, new = change.partition("=")
            wild = "" if "%" in old else "%"
            return _substitute(wild + old, wild + new, result) if colon else result

        while "$" in text and len(text) < _MOST_TEXT:
            text, count = _INNERMOST.subn(value, text)
            if not count:
                break
        return OPAQUE if "$" in text or len(text) >= _MOST_TEXT else text

    def _call(self, function: str, text: str) -> str:
        arguments = text.split(",")
        words = arguments[-1].split()
        if OPAQUE in text:
            return OPAQUE
        if function == "wildcard":
            return " ".join(p for w in words for p in sorted(glob.glob(w, root_dir=self.folder)))
        if function == "patsubst" and len(arguments) == 3:
            return _substitute(arguments[0].strip(), arguments[1].strip(), arguments[2])
        if function in ("addprefix", "addsuffix") and len(arguments) == 2:
            form = arguments[0] + "%" if function == "addprefix" else "%" + arguments[0]
            return _substitute("%", form.strip(), arguments[1])
        if function == "notdir":
            return " ".join(map(os.path.basename, words))
        return OPAQUE

    def _words(self, text: str) -> list[str]:
        return [word.replace("\\ ", " ") for word in _WORD.findall(self._expand(text))]

    def _read(self, path: str, depth: int) -> None:
        if depth > 16 or len(self.files) > _MOST_FILES or not os.path.isfile(path):
            return
        self.files.append(path)
        text = re.sub(r"(?ms)^define .*?^endef", "", re.sub(r"\\\n\s*", " ", text_of(path)))
        current: list[MakeRule] = []
        conditions = 0
        for raw in text.split("\n"):
            line = raw.partition("#")[0].strip()
            keyword, _, rest = line.partition(" ")
            if raw[:1] == "\t" and current:
                for rule in current:
                    rule.recipe.append(raw.strip().lstrip("@-+"))
            elif re.match(r"(?:ifn?(?:eq|def)|endif)\b", line):
                conditions += -1 if keyword == "endif" else 1
            elif assignment := _ASSIGNMENT.fullmatch(line):
                self._assign(assignment[1], assignment[2], assignment[3], conditions > 0)
                current = []
            elif keyword in ("include", "-include", "sinclude"):
                for name in self._words(rest):
                    self.is_exact &= OPAQUE not in name
                    for each in glob.glob(name, root_dir=self.folder):
                        self._read(os.path.join(self.folder, each), depth + 1)
            elif line and keyword != "else":
                current = self._add_rules(line)

    def _assign(self, name: str, operator: str, value: str, conditional: bool) -> None:
        value = OPAQUE if conditional or operator == "!" else value
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        value = value if len(value) < _MOST_TEXT else OPAQUE
        if operator != "?" or name not in self._variables:
            self._variables[name] = self._expand(value) if ":" in operator else value

    def _add_rules(self, line: str) -> list[MakeRule]:
        head, semicolon, recipe = line.partition(";")
        parts = re.split("::?", self._expand(head))
        self.is_exact &= OPAQUE not in parts[0]
        if len(parts) < 2:
            return []
        rules = []
        for target in self._words(parts[0]):
            needed = self._words(parts[-1].partition("|")[0])
            if len(parts) > 2:  # A static pattern rule.
                stem = _stem(parts[1].strip(), target) or ""
                needed = [word.replace("%", stem, 1) for word in needed]
            if "%" in target:
                self._patterns.append((target, rule := MakeRule()))
            else:
                rule = self._rules.setdefault(os.path.normpath(target), MakeRule())
            if "=" in parts[-1]:  # A variable for this target and all that it needs.
                self._assign(parts[-1].partition("=")[0].strip(" +:?"), "+", OPAQUE, False)
                continue
            rule.prerequisites += needed
            rule.recipe += [recipe] if semicolon else []
            rules.append(rule)
        return rules

    def rule(self, target: str) -> MakeRule | None:
        """The rule for `target`, with a pattern applied and the recipe expanded into words."""
        own = self._rules.get(os.path.normpath(target))
        needed, recipe = (own.prerequisites, own.recipe) if own else ([], [])
        for pattern, general in [] if recipe else self._patterns:
            if (stem := _stem(pattern, target)) is not None and general.recipe:
                first = [word.replace("%", stem, 1) for word in general.prerequisites]
                if all(os.path.exists(os.path.join(self.folder, p)) for p in first[:1]):
                    needed, recipe = first + needed, general.recipe
                    break
        if not own and not recipe:
            return None
        self._expansions = self._produced = 0
        every = " ".join(dict.fromkeys(needed))
        automatic = {"@": target, "<": " ".join(needed[:1]), "^": every, "+": every, "?": every}
        return MakeRule(needed, self._expand(" ".join(recipe), automatic).split())
