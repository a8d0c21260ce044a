"""Skips the host compile after an edit that changed only device code.

The host compiler reads three generated files: the host's code, the stubs that launch the kernels,
and the fatbin as text. The fatbin only fills one section. So the compile is found by the first
two, and the new fatbin is put into the old object.

An object may hold more of its source than the code: line numbers, the fatbin's length, the folder.
A stored result lists those that it may hold, and is used only while they are the same.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from buildkit.base import documents
from buildkit.binary import elf, resizing
from buildkit.compile.nvcc import host_text, quoting
from buildkit.compile.nvcc.passes import STUB, PassRunner, Result
from buildkit.compile.nvcc.plan import FATBINARY, FRONT_END, Pass
from buildkit.project import host

_SECTION = re.compile(rb'"\.section (\.nv_fatbin|__nv_relfatbin), \\"a')
_LENGTH = re.compile(rb"fatbinData\[(\d+)\]")
_PREFIX_MAP = re.compile(r"-f(?:file|macro)-prefix-map=(.*)=([^=]*)", re.DOTALL)
# Link-time IR holds the fatbin in a form of its own.
_OPAQUE_SECTIONS = (".gnu.lto_", ".llvm.lto", ".llvmbc")
_DEBUG_SECTIONS = (".debug", ".zdebug", ".stab", ".ctf", ".BTF")
_INSTRUMENTED = re.compile(rb"__(?:[a-z]{1,4}san|gcov|sanitizer|llvm_prof)_")
_PROFILED = re.compile(r"-f(?:auto-)?profile")
_PLACEHOLDER = bytes(8)


class Generated(NamedTuple):
    """What the host compiler is given, but for the fatbin's bytes."""

    code: bytes
    stubs: bytes
    before_fatbin: bytes
    after_fatbin: bytes


class SameHost:
    """Stands for one compile: of what nvcc's passes have written, or of a guess at that."""

    def __init__(self, passes: PassRunner, compile_: Pass) -> None:
        self.passes, self.compile = passes, compile_
        self.output = passes.path(compile_.value("-o"))
        self.key = ""  # Empty if the files are not as we know them.
        self.generated: Generated | None = None
        self.can_be_guessed = False  # It was compiled, and an object made elsewhere would serve.
        self._maps = [found for word in compile_.words if (found := _PREFIX_MAP.fullmatch(word))]
        self._fatbin, self._section = _PLACEHOLDER, ""
        self._asks_position = False
        self._circumstances: dict[str, object] = {}
        by_kind = {each.kind: each for each in passes.plan.passes}
        front_end, fatbinary = (by_kind.get(kind, compile_) for kind in (FRONT_END, FATBINARY))
        options = dict(word.partition("=")[::2] for word in fatbinary.words)
        self._source = front_end.value("--gen_c_file_name")
        self._stubs = os.path.join(os.path.dirname(self._source), front_end.value(STUB))
        self._embedded = options.get("--embedded-fatbin", "")
        self._fatbin_file = options.get("--create", "")

    def run(self, wait_for_guess: Callable[[str], bool]) -> Result:
        """`wait_for_guess` says whether a guess with this key has been compiled meanwhile."""
        with suppress(OSError):
            self._read_inputs()
        result = self._fetch() if self.key else None
        if result is None and self.key and wait_for_guess(self.key):
            result = self._fetch()
        if result is None:
            result = self.passes.observed(self.compile.line, output=self.output)
            if self.key and result.can_be_stored:
                self._save(result, self.output)
        result.seen.outputs.append(self.passes.context.layout.name(self.output))
        return result

    def store_guess(self, guess: Generated) -> bool:
        """Compiles it aside, if a core is spare. The result is right for it, whatever comes."""
        passes, context = self.passes, self.passes.context
        paths = self._source, self._stubs, self._embedded
        source, stubs, embedded = (os.path.basename(path) for path in paths)
        includes = ((stubs, guess.code), (embedded, guess.stubs))
        if not all(os.fsencode(f'#include "{name}"') in text for name, text in includes):
            return False
        self._describe(guess)
        if not self.key or next(self._entries(), None):
            return False
        fatbin = b'".quad 0\\n"\n' + _LENGTH.sub(b"fatbinData[1]", guess.after_fatbin)
        texts = {source: guess.code, stubs: guess.stubs, embedded: guess.before_fatbin + fatbin}
        with context.recording() as aside:
            for name, text in texts.items():
                documents.write_bytes(f"{aside.scratch}/{name}", text)
            line = self._line_for(f"{aside.scratch}/{source}", output := f"{aside.scratch}/guess.o")
            line += " -iquote " + shlex.quote(os.path.dirname(self._source) or ".")
            with context.budget.spare(passes.expected_peak) as has_room:
                result = passes.observed(line, aside, has_room=True) if has_room else None
            if not result or not result.can_be_stored or aside.scratch in result.finished.stderr:
                return False
            return self._save(result, output)

    def _line_for(self, source: str, output: str) -> str:
        moved = {self._source: source, self.compile.value("-o"): output}
        return shlex.join(moved.get(word, word) for word in self.compile.words)

    def _as_compiled(self, name: str) -> str:
        """As gcc maps it. A compiler that chooses another match is given the same maps."""
        matching = [found for found in self._maps if name.startswith(found[1])]
        return "\0".join(found[2] + name[len(found[1]) :] for found in matching) or name

    def _read_inputs(self) -> None:
        names = self._source, self._stubs, self._embedded, self._fatbin_file
        code, stubs, embedded, fatbin = (documents.read_bytes(self.passes.path(n)) for n in names)
        before, after = embedded[: embedded.find(b'".quad')], embedded[embedded.rfind(b'".text') :]
        self._fatbin = fatbin + bytes(-len(fatbin) % 8)
        if (length := _LENGTH.search(after)) and 8 * int(length[1]) == len(self._fatbin):
            self._describe(Generated(code, stubs, before, after))

    def _describe(self, generated: Generated) -> None:
        passes = self.passes
        if not (section := _SECTION.search(generated.before_fatbin)):
            return
        self.generated, self._section = generated, section[1].decode()
        texts = [host_text.read(text, self._as_compiled) for text in generated[:2]]
        self._asks_position = any(text.asks_position for text in texts)
        self._circumstances = {
            "lines": [text.lines for text in texts],
            "length": len(self._fatbin),
            "folder": documents.digest_value([passes.cwd, self.compile.line]),
        }
        around_fatbin = generated.before_fatbin + _LENGTH.sub(b"", generated.after_fatbin)
        self.key = documents.digest_value(
            [
                "host",
                2,
                list(map(passes.portable, self.compile.words)),
                host.describe("cpu", passes.context.environment),  # For -march=native.
                [text.code for text in texts],
                documents.digest_bytes(around_fatbin),
            ]
        )

    def _entries(self) -> Iterator[documents.Document]:
        layout = self.passes.context.layout
        for entry in self.passes.entries(self.key):
            is_alike = all(self._circumstances[name] == was for name, was in entry["holds"].items())
            if is_alike and quoting.still_hold(entry["quotes"], layout):
                yield entry

    def _fetch(self) -> Result | None:
        for entry in self._entries():
            hollow = self.passes.store.get(entry["outputs"]["-o"]["digest"])
            if hollow and (result := self.passes.restore(entry, {})):
                documents.write_bytes(self.output, self._filled(hollow, entry["most_aligned"]))
                return result
        return None

    def _filled(self, hollow: bytes, most_aligned: int) -> bytes:
        return resizing.with_contents(elf.Elf(hollow), self._section, self._fatbin, most_aligned)

    def _held_by(self, made: elf.Elf, said: str) -> list[str] | None:
        """Which circumstances reach the object or the messages; None if the fatbin's bytes may."""

        def has(prefixes: tuple[str, ...]) -> bool:
            return any(section.name.startswith(prefixes) for section in made.sections)

        def text_of(name: str) -> bytes:
            return made.contents(section) if (section := made.section(name)) else b""

        describes_source = has(_DEBUG_SECTIONS) or bool(_INSTRUMENTED.search(text_of(".strtab")))
        # clang's debug information has a checksum of each file.
        if has(_OPAQUE_SECTIONS) or (describes_source and b"clang" in text_of(".comment")):
            return None
        if describes_source or "fatbin" in said or _PROFILED.search(self.compile.line):
            return list(self._circumstances)
        return ["lines", "folder"] if said else ["lines"] if self._asks_position else []

    def _save(self, result: Result, output: str) -> bool:
        said = result.finished.stdout + result.finished.stderr
        try:
            made = elf.Elf(whole := documents.read_bytes(output))
            held = self._held_by(made, said)
            self.can_be_guessed = held is not None and "length" not in held
            if held is None or (output != self.output and not self.can_be_guessed):
                return False
            if (most_aligned := self._alignment_limit()) is None:
                return False
            hollow = resizing.with_contents(made, self._section, _PLACEHOLDER, most_aligned)
        except (OSError, elf.FormatError):
            return False
        # This shows that the section is the fatbin, and that our layout is the assembler's.
        if self._filled(hollow, most_aligned) != whole:
            return False
        assert self.generated is not None
        sources, layout = result.seen.inputs.sources, self.passes.context.layout
        quotes = quoting.quoted_by(said, sources, layout, self.generated.code)
        self.passes.add(
            self.key,
            result,
            {"-o": self.passes.store.put(hollow)},
            sources={f: v for f, v in sources.items() if f.removeprefix("file:") not in quotes},
            quotes=quotes,
            holds={name: self._circumstances[name] for name in held},
            most_aligned=most_aligned,
        )
        return True

    def _alignment_limit(self) -> int | None:
        context = self.passes.context
        with context.recording() as aside, context.budget.taking(0):
            source, output = f"{aside.scratch}/probe.cpp", f"{aside.scratch}/probe.o"
            documents.write_bytes(source, resizing.PROBE_SOURCE.encode())
            line = self._line_for(source, output)
            environment = aside.environment | self.passes.plan.variables
            if context.processes.run(["/bin/sh", "-c", line], self.passes.cwd, environment).status:
                return None
            return resizing.alignment_limit(elf.Elf(documents.read_bytes(output)))
