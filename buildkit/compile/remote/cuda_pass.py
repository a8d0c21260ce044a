"""Makes a job of cudafe++, cicc or ptxas.

These read only the files that their command names. So the same command on an empty source, which
takes a few hundredths of a second, shows the recorder every program, library and variable.
"""

from __future__ import annotations

import os
import re
import time
from itertools import pairwise

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.nvcc.plan import CICC, FRONT_END, PTXAS
from buildkit.compile.remote import tools
from buildkit.compile.remote.folders import STAND_IN, Folders, needs_no_escape
from buildkit.compile.remote.job import WORKER_FOLDER, Answer, Call, Job, StaysHere
from buildkit.observe.facts import named
from buildkit.observe.observer import COMPILER
from buildkit.project.environment import ALWAYS, which

TOOLS = (FRONT_END, CICC, PTXAS)
_MODULE_ID, _STUB, _SOURCE_PATH = (
    "--module_id_file_name",
    "--stub_file_name",
    "--orig_src_path_name",
)
_WRITTEN = ("-o", "--gen_c_file_name", "--gen_device_file_name")
_ONLY_NAMED = ("--orig_src_file_name", _SOURCE_PATH, "--include_file_name", _STUB)
# These write the folder's name where it cannot be changed, or look at the sources themselves.
_NEEDS_THIS_MACHINE = re.compile(r"-g$|--device-debug|-o?lto$|--emit-|-show-src|.*time-trace|@")
_LIBDEVICE = "NVVMIR_LIBRARY_DIR"
_HARMLESS_VARIABLES = frozenset((*ALWAYS, _LIBDEVICE, "CICC_PATH", "MALLOC_CONF"))
_PTX_HEAD = re.compile(rb"\n\.(?:version|target|address_size) .*")
_PTX_FILE = re.compile(rb'\n\t\.file\t\d+ "(.*)"')
_HOME = f"{STAND_IN}.d"


class CudaPass:
    def __init__(self, call: Call) -> None:
        self._call, self._tool = call, os.path.basename(call.program)
        words = call.words[1:]
        written = [*_WRITTEN, *([_STUB] if self._tool == CICC else [])]
        written += [_MODULE_ID] if "--gen_module_id_file" in words else []
        self._outputs: list[str] = []
        self._inputs: list[str] = []
        for before, word in pairwise(["", *words]):
            if _NEEDS_THIS_MACHINE.match(word):
                raise StaysHere
            if before in written:
                self._outputs.append(word)
            elif before in _ONLY_NAMED or word.startswith(_SOURCE_PATH):
                continue
            elif before == _MODULE_ID or word.endswith((".ii", ".ptx")):
                self._inputs.append(word)
            elif "/" in word or os.path.isfile(call.path(word.rpartition("=")[2])):
                raise StaysHere  # A file that we know nothing of.
        homes = {name[: name.rfind("/") + 1] for name in (*self._inputs, *self._outputs)}
        if len(homes) != 1 or not self._outputs or not needs_no_escape(home := homes.pop()):
            raise StaysHere
        self.output = call.path(self._outputs[-1])
        # Symbols' names come from the source's path, unless a later option gives a relative one.
        renamed = any(re.match(f"{_SOURCE_PATH}=[^/]", word) for word in words)
        self._folders = Folders(call.context.layout if renamed else None)
        self._folders.add(f"{_HOME}/", home)
        self._folders.add(WORKER_FOLDER, call.folder_as_seen)

    @staticmethod
    def _moved(name: str) -> str:
        return f"{_HOME}/{os.path.basename(name).removesuffix('.guess')}"

    def prepare(self, scratch: str) -> Job:
        call, files = self._call, (*self._inputs, *self._outputs)
        arguments = [
            self._moved(word)
            if word in files and before not in self._names_only
            else self._folders.hide_path(word)
            for before, word in pairwise(call.words)
        ]
        inputs = {self._moved(name): documents.read_bytes(call.path(name)) for name in self._inputs}
        # With line information, ptxas writes each source's date and size into the cubin.
        if self._tool == PTXAS and any(map(_PTX_FILE.search, inputs.values())):
            raise StaysHere
        inputs = {name: self._folders.hide(data) for name, data in inputs.items()}
        program = which(call.program, call.environment)
        if program is None:
            raise StaysHere
        start, files_of_tool = tools.package(call, program)
        job = Job(
            [*start, *arguments], files_of_tool, inputs, list(map(self._moved, self._outputs))
        )
        libdevice = call.environment.get(_LIBDEVICE, "")
        if self._tool == CICC and os.path.isdir(libdevice):
            job.tools |= {f"libdevice/{n}": f"{libdevice}/{n}" for n in os.listdir(libdevice)}
            job.environment[_LIBDEVICE] = "libdevice"
        self._rehearse(job, program, arguments, f"{scratch}/rehearsal")
        return job

    @property
    def _names_only(self) -> list[str]:
        return [option for option in _ONLY_NAMED if option != _STUB or self._tool != CICC]

    def _rehearse(self, job: Job, program: str, arguments: list[str], folder: str) -> None:
        for name, data in job.inputs.items():
            if name.endswith(".ptx"):
                data = b"".join(_PTX_HEAD.findall(data[:4096])) + b"\n.entry k() { ret; }\n"
            documents.write_bytes(f"{folder}/{name}", b"\n" if name.endswith(".ii") else data)
        if self._call.with_arguments(arguments, folder).status != 0:
            raise StaysHere
        left = {f"{_HOME}/{name}" for name in os.listdir(f"{folder}/{_HOME}")}
        if os.listdir(folder) != [_HOME] or left != {*job.inputs, *job.outputs}:
            raise StaysHere  # An option makes it write something more.
        asked = set(self._variables(program, arguments, folder)) - _HARMLESS_VARIABLES
        if any(name in self._call.environment for name in asked):
            raise StaysHere

    def _variables(self, program: str, arguments: list[str], folder: str) -> list[str]:
        """The names of those that the tool reads. No variable's value is ever sent."""
        call, context = self._call, self._call.context
        saved = f"{context.project.folder}/compilers/{context.project.digests.file(program)}"
        if not (known := documents.read_cache(saved)):
            started = time.time_ns()
            with context.recording() as recording:
                environment = {**call.environment, **recording.environment}
                context.processes.run([program, *arguments], folder, environment)
                seen = context.observer.observe(recording, COMPILER, started)
            documents.write_cache(
                saved, known := {"variables": [*named(seen.inputs.system, "env")]}
            )
        return list(known["variables"])

    def conclude(self, answer: Answer, scratch: str) -> Finished:
        for name in self._outputs:
            data = answer.files[self._moved(name)]
            if self._tool != PTXAS:
                data = self._folders.restore(data)
            # A worker with no /proc names its own folder.
            if name.endswith(".ptx") and not all(map(os.path.exists, _PTX_FILE.findall(data))):
                raise StaysHere
            documents.write_bytes(self._call.path(name), data)
        finished = answer.finished
        finished.stdout = self._folders.restore_message(finished.stdout)
        finished.stderr = self._folders.restore_message(finished.stderr)
        return finished
