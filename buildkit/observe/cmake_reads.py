"""Finds in the text of CMake files the paths that they glob, read or probe.

CMake reports none of these, and in a tree that others configure the recorder was not there to see
them. Nothing is evaluated: every branch counts, a variable stands for each value that it is ever
given, and one with no known value is left as UNKNOWN.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

UNKNOWN = "\1"
GLOB, RECURSIVE, READ, PROBE = "glob", "recursive", "read", "probe"

_IN_TREE = "\2"
_MOST_VALUES = 64
_TOKEN = re.compile(
    r'#?\[(=*)\[.*?(?:\]\1\]|\Z)|#[^\n]*|"((?:[^"\\]|\\.)*+)"?|([()]|(?:[^\s()#"\\]|\\.)++)', re.S
)
_REFERENCE = re.compile(r"\$(\w*)\{([^${}]*)\}")
_GLOB_OPTION = re.compile(
    r"\0(?:(?:RELATIVE|LIST_DIRECTORIES)\0[^\0]*|CONFIGURE_DEP\w+|FOLLOW_\w+)"
)
_READS_FIRST = re.compile(r"READ|STRINGS|MD5|SHA\w+|COPY_FILE")


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    name, depth = "", 0
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        quoted, word = token[2], token[3]
        if word in ("(", ")"):
            depth = max(depth + (1 if word == "(" else -1), 0)
            if depth == 0:
                yield name, arguments
                arguments = []
        elif depth == 0:
            name = (word or name).lower()
        elif quoted or word:
            arguments.append(quoted or word)


def _named_paths(command: str, words: list[str]) -> Iterator[tuple[str, str]]:
    first = words[0] if words else ""
    if command == "file" and first in ("GLOB", "GLOB_RECURSE"):
        patterns = _GLOB_OPTION.sub("", "\0".join(words[1:])).split("\0")[1:]
        yield from ((GLOB if first == "GLOB" else RECURSIVE, each) for each in patterns)
    elif command == "file" and _READS_FIRST.fullmatch(first):
        yield from ((READ, each) for each in words[1:2])
    elif command == "file" and first == "COPY" and "DESTINATION" in words:
        for each in words[1 : words.index("DESTINATION")]:
            yield from ((READ, each), (RECURSIVE, each.rstrip("/") + "/*"))
    elif command == "aux_source_directory":
        yield GLOB, first + "/*.c*"
    elif command == "include" and "OPTIONAL" in words:
        yield PROBE, first
    elif command == "execute_process":
        yield from ((READ, each) for each in words if re.search(r"[./]", each) and each[0] != "-")
    elif command in ("if", "elseif", "while"):
        pairs = pairwise(words)
        yield from ((PROBE, path) for test, path in pairs if test in ("EXISTS", "IS_DIRECTORY"))


class _Reader:
    def __init__(self, source: str) -> None:
        self._values: dict[str, list[str]] = {"CMAKE_SOURCE_DIR": [source]}
        self._projects = [source]

    def _expand(self, word: str, scope: Mapping[str, list[str]]) -> list[str]:
        done: list[str] = []
        pending = [word]
        while pending and len(done) < _MOST_VALUES:
            text = pending.pop()
            if found := _REFERENCE.search(text):
                unset = [_IN_TREE if found[2].endswith("_BINARY_DIR") else UNKNOWN]
                values = scope.get(found[2]) or self._values.get(found[2]) or unset
                head, tail = text[: found.start()], text[found.end() :]
                pending += [head + each + tail for each in ([UNKNOWN] if found[1] else values)]
            else:
                done += [each[:4096].replace("$", UNKNOWN) for each in text.split(";") if each]
        return [UNKNOWN] if pending else done

    def _assign(self, name: str, words: list[str], scope: dict[str, list[str]]) -> None:
        values = [each for word in words for each in self._expand(word, scope)]
        for table in (scope, self._values):
            merged = list(dict.fromkeys([*table.get(name, []), *values]))
            table[name] = [UNKNOWN] if merged[_MOST_VALUES:] else merged

    def read(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        folder, nesting = os.path.dirname(path), 0
        scope: dict[str, list[str]] = {}
        for command, words in _commands(text):
            nesting += {"function": 1, "macro": 1, "endfunction": -1, "endmacro": -1}.get(
                command, 0
            )
            if command == "project" and words:
                self._projects.append(folder)
                self._values[f"{words[0]}_SOURCE_DIR"] = [folder]
            # A function, or an included file, works in its caller's folder.
            here = folder if path.endswith("/CMakeLists.txt") and not nesting else UNKNOWN
            above = [each for each in self._projects if path.startswith(each + "/")]
            scope["PROJECT_SOURCE_DIR"] = [max(above, key=len, default=self._projects[0])]
            scope["CMAKE_CURRENT_SOURCE_DIR"] = [here]
            scope["CMAKE_CURRENT_LIST_DIR"] = [UNKNOWN if nesting else folder]
            if command in ("function", "macro"):
                scope.update((name, [UNKNOWN]) for name in words[1:])
            elif command == "foreach" and words[1:2] in (["IN"], ["RANGE"]):
                self._assign(words[0], [UNKNOWN], scope)
            elif command in ("set", "foreach") and words:
                # The command line can give a cache variable any value.
                given = [*words[1:2], UNKNOWN] if "CACHE" in words else words[1:]
                self._assign(words[0], given, scope)
            elif command == "list" and words[:1] in (["APPEND"], ["PREPEND"]) and words[1:]:
                self._assign(words[1], words[2:], scope)
            elif command in ("get_filename_component", "string", "cmake_path", "file"):
                for name in scope.keys() & set(words):  # Any of them may be its result.
                    self._assign(name, [UNKNOWN], scope)
            for how, word in _named_paths(command, words):
                for each in self._expand(word, scope):
                    if not each.startswith(_IN_TREE):
                        yield how, each if each[0] in "/" + UNKNOWN else f"{here}/{each}"


def reads(source: str, texts: Mapping[str, str]) -> list[tuple[str, str]]:
    """How each path is used, and the path. `texts` has the project's CMake files."""
    reader = _Reader(source)
    outermost_first = sorted(texts, key=lambda path: (path.count("/"), path))
    return sorted({each for path in outermost_first for each in reader.read(path, texts[path])})
