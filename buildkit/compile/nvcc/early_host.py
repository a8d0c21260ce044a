"""Starts the host compile beside cudafe++, after an edit to a kernel that moved the host's lines.

Host code holds its line numbers, as each TORCH_CHECK does, so one more line in a kernel makes it
other code. But what cudafe++ will write can be foreseen: the last compile's text, with its lines
moved. That guess is compiled and stored like any host compile, and is found again only if the real
text turns out the same.
"""

from __future__ import annotations

import os
from concurrent.futures import Executor, Future
from itertools import groupby

from buildkit.base import documents
from buildkit.compile.nvcc import host_text, markers
from buildkit.compile.nvcc.moved_lines import Line, Movement, Span
from buildkit.compile.nvcc.passes import PassRunner, Result
from buildkit.compile.nvcc.plan import FRONT_END
from buildkit.compile.nvcc.same_host import Generated, SameHost
from buildkit.project.layout import is_in_project
from buildkit.store import units

WORTH_GUESSING = 2.0  # CPU seconds of a host compile.


class EarlyHost:
    """What a guess starts from is stored in pieces, so that units and edits share the headers."""

    def __init__(self, passes: PassRunner) -> None:
        self._passes, self._cache, plan = passes, passes.context.cache, passes.plan
        self._compile = plan.passes[-1]
        front_end = next((each for each in plan.passes if each.kind == FRONT_END), self._compile)
        self.after = [] if front_end is self._compile else front_end.after
        self._preprocessed = passes.path(front_end.words[-1]) if self.after else ""
        self._key = documents.digest_value(["early", 1, *map(passes.portable, front_end.words)])
        self._guess = SameHost(passes, self._compile)
        self._guessing: Future[bool] | None = None
        self._names: dict[bytes, str] = {}

    def start(self, pool: Executor) -> None:
        """Call this once the passes `after` have succeeded."""
        if self.after and (last := next(units.candidates(self._passes.store, self._key), None)):
            self._guessing = pool.submit(self._compile_guess, last[1])

    def run(self) -> Result:
        real = SameHost(self._passes, self._compile)
        result = real.run(self._wait_for)
        is_slow = result.finished.cpu_seconds >= WORTH_GUESSING
        if self.after and real.generated and real.can_be_guessed and is_slow:
            self._remember(real.generated)
        return result

    def _wait_for(self, key: str) -> bool:
        is_other = self._guess.key not in ("", key)
        return self._guessing is not None and not is_other and self._guessing.result()

    def _name(self, chunk: markers.Chunk) -> str:
        """Empty unless its file is the project's."""
        if chunk.name not in self._names:
            name = self._passes.context.layout.name(self._passes.path(os.fsdecode(chunk.name)))
            self._names[chunk.name] = (
                name if is_in_project(name) and "-packages/" not in name else ""
            )
        return self._names[chunk.name]

    def _source_lines(self) -> dict[str, list[Line]]:
        lines: dict[str, list[Line]] = {}
        for chunk in markers.split(b"\n" + documents.read_bytes(self._preprocessed))[1]:
            if name := self._name(chunk):
                lines.setdefault(name, []).extend(e for e in chunk.lines() if e[1].strip())
        return lines

    def _bodies(self, code: bytes) -> dict[str, list[Span]]:
        spans: dict[str, list[Span]] = {}
        inside: list[int] | None = None
        for chunk in filter(self._name, markers.split(b"\n" + code)[1]):
            for number, line in chunk.lines():
                if line == b"#if 0":
                    inside = []
                elif line == b"#endif" and inside:
                    spans.setdefault(self._name(chunk), []).append((min(inside), max(inside)))
                    inside = None
                elif inside is not None:
                    inside.append(number)
        return spans

    def _remember(self, generated: Generated) -> None:
        if not host_text.can_be_read(generated.code):
            return
        head, chunks = markers.split(host_text.without_device_code(b"\n" + generated.code))
        runs = groupby(chunks, key=lambda chunk: bool(self._name(chunk)))
        code = [head, *(b"".join(chunk.written() for chunk in run) for _, run in runs)]
        lines = {
            name: [(number, os.fsdecode(text)) for number, text in each]
            for name, each in self._source_lines().items()
        }
        source = documents.encode({"lines": lines, "bodies": self._bodies(generated.code)})
        texts = (self._cache.portable(os.fsdecode(each)) for each in (*generated[1:], *code))
        pieces = [self._passes.store.put(each) for each in (source, *map(os.fsencode, texts))]
        outputs = {str(at): {"digest": digest} for at, digest in enumerate(pieces)}
        units.add(self._passes.store, self._key, {"outputs": outputs})

    def _movements(self, source: documents.Document) -> dict[str, Movement]:
        """Of each file whose lines moved. Empty if the edit reached host code."""
        now, moved = self._source_lines(), {}
        for name in now.keys() | source["lines"].keys():
            was = [(number, os.fsencode(text)) for number, text in source["lines"].get(name, ())]
            if was != (lines := now.get(name, [])):
                moved[name] = Movement(was, lines, source["bodies"].get(name, []))
                if not moved[name].is_on_device:
                    return {}
        return {name: each for name, each in moved.items() if each.has_moved}

    def _compile_guess(self, last: documents.Document) -> bool:
        store, outputs = self._passes.store, last["outputs"]
        digests = [outputs[str(at)]["digest"] for at in range(len(outputs))]
        source = store.get(digests[0])
        if not (movements := self._movements(documents.decode(source)) if source else {}):
            return False
        if None in (pieces := list(map(store.get, digests[1:]))):
            return False
        stubs, before, after, *code = (
            os.fsencode(self._cache.localised(os.fsdecode(each or b""))) for each in pieces
        )

        def moved(text: bytes) -> bytes:
            head, chunks = markers.split(text)
            for at, chunk in enumerate(chunks):
                if movement := movements.get(self._name(chunk)):
                    chunks[at] = movement.applied_to(chunk)
            return head + b"".join(chunk.written() for chunk in chunks)

        guess = Generated(moved(b"".join(code))[1:], moved(stubs), before, after)
        return self._guess.store_guess(guess)
