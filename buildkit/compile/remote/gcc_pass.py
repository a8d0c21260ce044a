"""Makes a job of a compile by gcc: preprocessed here, compiled there, and assembled here.

The two ends run under the recorder, which so sees all that one `gcc -c` would show it, a file that
`.incbin` names included.

The text that travels keeps its macros, so that warnings and debug information are those of the
source. gcc's `-fdirectives-only` makes it, and gets `pop_macro` and OpenMP's pragmas wrong, among
others. So it is used only if it expands to what the source does. Otherwise the expanded text goes.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile import command as commands
from buildkit.compile.remote import preprocessed, tools
from buildkit.compile.remote.folders import STAND_IN, Folders, needs_no_escape
from buildkit.compile.remote.job import WORKER_FOLDER, Answer, Call, Job, StaysHere
from buildkit.project.environment import which

# These read or write other files, or put a path or a macro where we cannot mend it.
_NEEDS_THIS_MACHINE = re.compile(
    r"-f(?:dump|stack-usage|callgraph|test-coverage|profile|auto-profile|branch-prob|plugin|lto"
    r"|opt-info|module|deps|save-opt|time-report|mem-report|compare-debug|sanitize|preprocessed"
    r"|diagnostics-(?:format|add-output|set-output)|.*-charset|openacc|offload|canon-prefix)"
    r"|-g(?:gdb|dwarf)?3$|-(?:aux-info|H|version|traditional.*|Wunused-macros|d[DMNIUAap]+)$"
    r"|--output-pch"
)
_FOR_PREPROCESSOR = re.compile(r"-[IDU]|-i(?!nclude-)|-MP$|--sysroot|-nostdinc")
_WITH_VALUE = re.compile(r"-(?:[IDUo]|i[a-z]+|M[FTQ]|MM?D|dump[a-z-]+|auxbase[a-z-]*)")
_PREFIX_MAP = re.compile(r"-f(file|debug|macro)-prefix-map=(.*)=([^=]*)", re.DOTALL)
_RECORDS_OPTIONS = re.compile(r"-g(?!0$|no-|z)|-frecord-gcc-switches")
_PEDANTIC = re.compile(r"-W(?:error=)?pedantic|-pedantic")  # It warns of line markers in a source.
_SEEKS_PCH = "-fpch-preprocess"
_ASSEMBLY = "unit.s"


class GccPass:
    def __init__(self, call: Call) -> None:
        command = commands.parse(call.words, call.cwd)
        if not command or command.family != commands.GCC or not command.makes_object:
            raise StaysHere
        driver = os.path.realpath(which(call.program, call.environment) or "")
        if command.program != call.words[:1] or "clang" in driver or not tools.is_program(driver):
            raise StaysHere
        if {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"} & call.environment.keys():
            raise StaysHere
        self._call, self._command, self.output = call, command, command.output
        self._source = next(w for w in command.arguments if command.absolute(w) in command.sources)
        self._keeps_macros = True

    def _plan(self) -> tuple[list[str], list[str]]:
        """The commands of the compiler proper and of the assembler."""
        said = self._call.with_arguments([*self._command.given, "-###"])
        lines = [line.removesuffix(" |") for line in said.stderr.splitlines() if line[:1] == " "]
        try:
            compiler, assembler = map(shlex.split, lines)
        except ValueError:
            raise StaysHere from None
        is_known = os.path.basename(compiler[0]) in ("cc1", "cc1plus") and "-E" not in compiler
        if said.status or not is_known or "warning: " in said.stderr:
            raise StaysHere
        return compiler, assembler

    def _options(self, compiler: list[str]) -> Iterator[str]:
        rest = iter(compiler[1:])
        for word in rest:
            if _NEEDS_THIS_MACHINE.match(word):
                raise StaysHere
            if _WITH_VALUE.fullmatch(word):
                next(rest, None)
            elif word != self._source and not _FOR_PREPROCESSOR.match(word):
                if "/" in word and not _PREFIX_MAP.fullmatch(word):
                    raise StaysHere  # A file that we know nothing of.
                yield word

    def _preprocess(
        self, scratch: str, *options: str, recorded: bool = True, source: str = ""
    ) -> bytes:
        """Empty if it fails or has anything to say. `source` stands in for the command's own."""
        arguments, command = [], self._command
        rest = iter(command.arguments)
        for word in rest:
            if word == "-o":
                next(rest, None)
            elif not word.startswith("-o"):
                arguments.append(source if source and word == self._source else word)
        if {"-MD", "-MMD"}.intersection(arguments):  # Their defaults come from -o.
            arguments += ["-MF", command.depfile]
            if not any(word.startswith(("-MT", "-MQ")) for word in arguments):
                arguments += ["-MQ", command.depfile_target]
        path = f"{scratch}/unit.ii"
        environment = None if recorded else {**self._call.environment, "LD_PRELOAD": ""}
        done = self._call.with_arguments(
            [*arguments, "-E", *options, "-o", path], None, environment
        )
        return b"" if done.status or done.stderr else documents.read_bytes(path)

    def prepare(self, scratch: str) -> Job:
        compiler, self._assembler = self._plan()
        options = list(self._options(compiler))
        maps = [found for word in options if (found := _PREFIX_MAP.fullmatch(word))]
        self._folders = folders = Folders(self._call.context.layout)
        above = any(real.startswith(m[2]) and real != m[2] for m in maps for real in folders.real)
        if above or not {m[2] for m in maps if m[1] == "file"}.issuperset(folders.real):
            self._folders = folders = Folders(None)  # The object depends on the folder.
        options = [
            f"-f{m[1]}-prefix-map={folders.hide_path(m[2])}={m[3]}"
            if (m := _PREFIX_MAP.fullmatch(word))
            else word
            for word in options
        ]
        start, files = tools.package(self._call, compiler[0])
        name = f"{STAND_IN}/{os.path.basename(self._source)}"
        folders.add(name, self._source)

        def job(text: bytes, *mode: str) -> Job:
            arguments = [*start, *options, *mode, "-nostdinc", name, "-o", _ASSEMBLY]
            return Job(arguments, files, {name: folders.hide(text)}, [_ASSEMBLY])

        expanded = self._preprocess(scratch, _SEEKS_PCH, recorded=False)
        if not expanded or preprocessed.uses_precompiled_header(expanded):
            raise StaysHere
        # A stamp lists where a compile looked for a precompiled header, so look just there.
        looking = [_SEEKS_PCH] if preprocessed.starts_with_include(expanded) else []
        if not looking:  # It still looks for the source's own, and for that of stdc-predef.h.
            self._preprocess(scratch, _SEEKS_PCH, "-fpreprocessed")
            documents.write_bytes(empty := f"{scratch}/{name}", b"")
            if not self._preprocess(scratch, _SEEKS_PCH, source=empty):
                raise StaysHere
        text = self._preprocess(scratch, *looking, "-fdirectives-only", "-fno-working-directory")
        if not text or preprocessed.needs_one_run(text):
            raise StaysHere
        self._debug_folder = ""
        if is_debug := any(map(_RECORDS_OPTIONS.match, options)):
            # The object would record -fdirectives-only, so the text goes as an ordinary source.
            own = preprocessed.without_built_in_macros(text)
            if not own or any(map(_PEDANTIC.match, options)):
                raise StaysHere
            self._debug_folder = _in_debug_information(self._call.folder_as_seen, maps)
            renamed = {WORKER_FOLDER: self._debug_folder}
            renamed[name] = _in_debug_information(self._source, maps)
            if not all(map(needs_no_escape, renamed.values())):
                raise StaysHere
            mode = [f"-fdebug-prefix-map={old}={new}" for old, new in renamed.items()]
            if compiler[0].endswith("plus"):  # It would take the source for one of the headers.
                mode.append("-Wno-subobject-linkage")
            candidate = job(own, *mode)
        else:
            text = preprocessed.with_quiet_built_in_macros(text)
            candidate = job(text, "-fpreprocessed", "-fdirectives-only")
        if self._expands_to(candidate, expanded, f"{scratch}/rehearsal"):
            return candidate
        if is_debug or preprocessed.asks_for_columns(expanded):
            raise StaysHere
        self._keeps_macros = False
        if not (text := self._preprocess(scratch, *looking)):
            raise StaysHere
        return job(text, "-fpreprocessed")

    def _expands_to(self, job: Job, expected: bytes, folder: str) -> bool:
        job.lay_out(folder)
        argv = [*job.arguments, "-E"]
        if self._call.context.processes.run(argv, folder, job.environment).status:
            return False
        return preprocessed.is_same_code(documents.read_bytes(f"{folder}/{_ASSEMBLY}"), expected)

    def conclude(self, answer: Answer, scratch: str) -> Finished:
        finished, assembly = answer.finished, self._folders.restore(answer.files[_ASSEMBLY])
        if finished.stderr and not self._keeps_macros:
            raise StaysHere  # Expanded text draws warnings that the source does not.
        if self._debug_folder and f'"{self._debug_folder}"'.encode() not in assembly:
            raise StaysHere  # A worker with no /proc names its own folder.
        documents.write_bytes(path := f"{scratch}/{_ASSEMBLY}", assembly)
        arguments = []
        for word in self._command.arguments:
            if word == self._source:
                arguments += ["-x", "assembler", path]
            elif not _PREFIX_MAP.fullmatch(word):
                arguments.append(word)
        # With -g, gcc would ask for debug information about the assembly itself.
        arguments += ["-g0", *(f"-Wa,{w}" for w in self._assembler if w.startswith("--gdwarf-"))]
        if not any(word.startswith("-o") for word in arguments):
            arguments += ["-o", self.output]
        assembled = self._call.with_arguments(arguments)
        if assembled.status or assembled.stderr:
            raise StaysHere
        finished.stderr = self._folders.restore_message(finished.stderr)
        return finished


def _in_debug_information(path: str, maps: list[re.Match[str]]) -> str:
    """The last map that matches wins."""
    for each in reversed(maps):
        if each[1] != "macro" and path.startswith(each[2]):
            return each[3] + path[len(each[2]) :]
    return path
