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

from buildkit.base import documents
from buildkit.binary import elf, resizing
from buildkit.compile.nvcc import host_text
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
_PLACEHOLDER = bytes(8)


class SameHost:
    def __init__(self, passes: PassRunner, compile_: Pass) -> None:
        self.passes, self.compile = passes, compile_
        self.output = passes.path(compile_.value("-o"))
        by_kind = {each.kind: each for each in passes.plan.passes}
        self._front_end, self._fatbinary = by_kind.get(FRONT_END), by_kind.get(FATBINARY)
        self._maps = [found for word in compile_.words if (found := _PREFIX_MAP.fullmatch(word))]
        self._fatbin, self._section, self._source = b"", "", ""
        self._asks_position = False
        self._circumstances: dict[str, object] = {}

    def run(self) -> Result:
        try:
            key = self._read_inputs()
        except OSError:
            key = None
        result = self._fetch(key) if key else None
        if result is None:
            result = self.passes.observed(self.compile.line, output=self.output)
            if key and result.can_be_stored:
                self._save(key, result)
        result.seen.outputs.append(self.passes.context.layout.name(self.output))
        return result

    def _as_compiled(self, name: str) -> str:
        """As gcc maps it. A compiler that chooses another match is given the same maps."""
        matching = [found for found in self._maps if name.startswith(found[1])]
        return "\0".join(found[2] + name[len(found[1]) :] for found in matching) or name

    def _read_inputs(self) -> str | None:
        """The key, or None if the files are not as we know them."""
        if not self._front_end or not self._fatbinary:
            return None
        passes, options = self.passes, dict(w.partition("=")[::2] for w in self._fatbinary.words)
        self._source = self._front_end.value("--gen_c_file_name")
        stub = os.path.join(os.path.dirname(self._source), self._front_end.value(STUB))
        names = (
            self._source,
            stub,
            options.get("--embedded-fatbin", ""),
            options.get("--create", ""),
        )
        code, stubs, embedded, fatbin = (documents.read_bytes(passes.path(n)) for n in names)
        before, after = embedded[: embedded.find(b'".quad')], embedded[embedded.rfind(b'".text') :]
        section, length = _SECTION.search(before), _LENGTH.search(after)
        self._fatbin = fatbin + bytes(-len(fatbin) % 8)
        if not section or not length or 8 * int(length[1]) != len(self._fatbin):
            return None
        self._section = section[1].decode()
        texts = [host_text.read(text, self._as_compiled) for text in (code, stubs)]
        self._asks_position = any(text.asks_position for text in texts)
        self._circumstances = {
            "lines": [text.lines for text in texts],
            "length": len(self._fatbin),
            "folder": documents.digest_value([passes.cwd, self.compile.line]),
        }
        return documents.digest_value(
            [
                "host",
                1,
                list(map(passes.portable, self.compile.words)),
                host.describe("cpu", passes.context.environment),  # For -march=native.
                [text.code for text in texts],
                documents.digest_bytes(before + _LENGTH.sub(b"", after)),
            ]
        )

    def _fetch(self, key: str) -> Result | None:
        for entry in self.passes.entries(key):
            if all(self._circumstances[name] == was for name, was in entry["holds"].items()):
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
        if describes_source or said or re.search(r"-f(?:auto-)?profile", self.compile.line):
            return list(self._circumstances)
        return ["lines"] if self._asks_position else []

    def _save(self, key: str, result: Result) -> None:
        try:
            made = elf.Elf(whole := documents.read_bytes(self.output))
            held = self._held_by(made, result.finished.stdout + result.finished.stderr)
            if held is None or (most_aligned := self._alignment_limit()) is None:
                return
            hollow = resizing.with_contents(made, self._section, _PLACEHOLDER, most_aligned)
        except (OSError, elf.FormatError):
            return
        # This shows that the section is the fatbin, and that our layout is the assembler's.
        if self._filled(hollow, most_aligned) == whole:
            holds = {name: self._circumstances[name] for name in held}
            blobs = {"-o": self.passes.store.put(hollow)}
            self.passes.add(key, result, blobs, holds=holds, most_aligned=most_aligned)

    def _alignment_limit(self) -> int | None:
        context = self.passes.context
        with context.recording() as aside, context.budget.taking(0):
            source, output = f"{aside.scratch}/probe.cpp", f"{aside.scratch}/probe.o"
            documents.write_bytes(source, resizing.PROBE_SOURCE.encode())
            moved = {self._source: source, self.compile.value("-o"): output}
            line = shlex.join(moved.get(word, word) for word in self.compile.words)
            environment = aside.environment | self.passes.plan.variables
            if context.processes.run(["/bin/sh", "-c", line], self.passes.cwd, environment).status:
                return None
            return resizing.alignment_limit(elf.Elf(documents.read_bytes(output)))
