"""Skips cicc's optimiser after an edit that left the device code as it was.

cicc reads the whole file, host code included, so its input changes with every edit. Comparing
source text cannot show that an edit is harmless: a line of host code can instantiate a kernel.
So cicc's own front end is asked, twice, and old PTX is used only if both answers are as before:

1. Its link-time IR (`-lto`), which is a complete device program. Equal IR is the proof that the
   kernels do the same. The IR carries line numbers, so it is made from a copy without any.
2. Its listing of the device code as lowered, before any optimisation. This tells apart two sources
   that optimise to the same IR, and whose PTX could still be laid out differently.

The host stub does hold line numbers, and is always made anew. Nothing is skipped with debug or
line information, or where the code can ask for its own line.
"""

from __future__ import annotations

import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from buildkit.base import documents
from buildkit.compile.nvcc.passes import DEVICE_TEXT, MODULE_ID, STUB, PassRunner, Result
from buildkit.compile.nvcc.plan import Pass
from buildkit.store import units

# Asking costs two runs of the front end, so it pays only where the optimiser is the larger part.
_WORTH_ASKING = 2
_NEEDS_LINES = re.compile(rb"__builtin_(?:LINE|COLUMN|source_location)")
_RAW_STRING = re.compile(rb'R"(?<![\w"]R")|[uUL8]R"')
_LINE_MARKER = re.compile(rb'# \d+ "')
# Host code adds declarations to the listing. What the kernels make of any of them is in the IR.
_NOT_CODE = re.compile(
    rb"^#(?!pragma).*\n|^(?:struct|union|enum) \w+ \{[^{}]*\};\n|(?<=__cuda_local_var_)\d+"
    rb"|^(?:struct |union |enum |typedef |[ \w]*___device__\(extern )[^{=\n]*;\n",
    re.MULTILINE,
)


def _without_line_numbers(text: bytes) -> bytes:
    lines = []
    for line in text.split(b"\n"):
        if _LINE_MARKER.match(line):
            lines.append(_LINE_MARKER.sub(b'# 1 "', line, 1))
        elif line.strip():
            lines += [line, b"#line 1"]
    return b"\n".join(lines) + b"\n"


class SameKernels:
    def __init__(self, passes: PassRunner, cicc: Pass) -> None:
        self.passes, self.cicc, self.store = passes, cicc, passes.store
        self.source = next((name for name in passes.given(cicc) if name.endswith(".ii")), "")
        self._slow_key = documents.digest_value(["slow", passes.command_key(cicc)])

    def _applies(self) -> bool:
        unusual = ("-g", "--device-debug", "-lto", "-olto", "--gen_module_id_file", "--emit-optix")
        if not self.source or any(word.startswith(unusual) for word in self.cicc.words):
            return False
        if not all(map(self.cicc.value, (DEVICE_TEXT, MODULE_ID, STUB))):
            return False
        text = documents.read_bytes(self.passes.path(self.source))
        return not _NEEDS_LINES.search(text) and not _RAW_STRING.search(text)

    def _listing_key(self) -> str:
        listing, module = (
            documents.read_bytes(self.passes.path(self.cicc.value(option)))
            for option in (DEVICE_TEXT, MODULE_ID)
        )
        code = documents.digest_bytes(_NOT_CODE.sub(b"", listing))
        return documents.digest_value([self._slow_key, module.hex(), code])

    def remember(self, result: Result, front_end_seconds: float) -> None:
        """Call after a real run. Its IR is left to be made when an edit first calls for it."""
        slow = result.finished.cpu_seconds > _WORTH_ASKING * front_end_seconds
        if slow and not result.finished.status and not result.finished.stderr and self._applies():
            files = {"-o": self.cicc.value("-o"), "source": self.source}
            self.passes.save(self._listing_key(), result, files)
            units.add(self.store, self._slow_key, {"outputs": {}})

    def fetch(self) -> Result | None:
        if not next(units.candidates(self.store, self._slow_key), None) or not self._applies():
            return None
        text = documents.read_bytes(self.passes.path(self.source))
        with ThreadPoolExecutor(1) as pool:
            program = pool.submit(self._program, text)
            front_end = self.passes.observed(self.cicc.line + " -lto")
        if front_end.finished.status != 0 or program.result() is None:
            return None
        for entry in self.passes.entries(self._listing_key()):
            earlier = self.store.get(entry["outputs"]["source"]["digest"])
            if earlier is None or self._program(earlier) != program.result():
                continue
            if result := self.passes.restore(entry, {"-o": self.cicc.value("-o")}):
                result.finished.stderr = front_end.finished.stderr
                return result
        return None

    def _program(self, text: bytes) -> str | None:
        """The digest of the IR for a preprocessed source."""
        module = self.passes.context.project.digests.file(
            self.passes.path(self.cicc.value(MODULE_ID))
        )
        key = documents.digest_value([self._slow_key, module, documents.digest_bytes(text)])
        for entry in self.passes.entries(key):
            return str(entry["outputs"]["-o"]["digest"])
        with self.passes.context.recording() as aside:
            moved = {
                name: f"{aside.scratch}/{os.path.basename(name)}"
                for name in self.cicc.words
                if name in self.passes.plan.temporaries and name != self.cicc.value(MODULE_ID)
            }
            documents.write_bytes(moved[self.source], _without_line_numbers(text))
            program, *arguments = (moved.get(word, word) for word in self.cicc.words)
            line = f'"{program}" {shlex.join(arguments)} -lto'  # The program is "$CICC_PATH/cicc".
            result = self.passes.observed(line, aside)
            output = moved[self.cicc.value("-o")]
            if result.finished.status != 0 or not os.path.isfile(output):
                return None
            self.passes.save(key, result, {"-o": output})
            return documents.digest_bytes(documents.read_bytes(output))
