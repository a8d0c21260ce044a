"""Runs CMake in an empty work tree, under the recorder, and reads what it wrote."""

from __future__ import annotations

import glob
import os
import re
import shlex

from buildkit.base import documents
from buildkit.base.errors import UsageError
from buildkit.compile.cache import Step
from buildkit.compile.events import StepEvent
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.edges import make_receipt
from buildkit.drivers.cmake.tree import Configuration, WorkTree
from buildkit.observe.facts import merge
from buildkit.observe.observer import CONFIGURE
from buildkit.project import toolchain as toolchains
from buildkit.project.layout import is_generated, is_in_project
from buildkit.project.settings import Request
from buildkit.tools.ninja_graph import read_graph

_API = ".cmake/api/v1"
_BINARIES = ("EXECUTABLE", "STATIC_LIBRARY", "SHARED_LIBRARY", "MODULE_LIBRARY")
_FIXED = {
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "CMAKE_SUPPRESS_REGENERATION": "ON",  # We decide when, by content.
    "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
    # An artifact holds the project's shared libraries beside its target.
    "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
    "CMAKE_BUILD_RPATH": "$ORIGIN",
}


def source_folder(root: str, request: Request) -> str:
    source = os.path.normpath(os.path.join(root, request.source))
    if not os.path.isfile(f"{source}/CMakeLists.txt"):
        raise UsageError(
            f"{source} is not a CMake project",
            "it has no CMakeLists.txt",
            "run buildkit in a CMake project, or name its folder as `source` in buildkit.toml",
        )
    return source


def _refuse_odd_path(folder: str, fix: str) -> None:
    """CMake takes such a path for another one, which may even exist."""
    if odd := next((character for character in folder if character in '";\\|\n\r'), None):
        cause = f"CMake and Ninja cannot take a folder with {odd!r} in its path"
        raise UsageError(f"cannot build in {folder!r}", cause, fix)


class Configurer:
    """Making one finds the toolchain, and refuses it if it cannot serve the request."""

    def __init__(self, runner: Runner, tree: WorkTree, request: Request) -> None:
        self.runner, self.tree, self.request = runner, tree, request
        self.source = source_folder(runner.layout.root, request)
        _refuse_odd_path(self.source, "move or rename the project")
        _refuse_odd_path(
            tree.path, "set BUILDKIT_STORE, or the link in .buildkit/, to another folder"
        )
        defines = {name.partition(":")[0]: value for name, value in request.defines.items()}
        self.toolchain = toolchains.Toolchain(
            runner.environment, defines.get("CMAKE_CUDA_COMPILER")
        )
        if "CMAKE_CUDA_HOST_COMPILER" in defines:
            self.toolchain.host_compiler = defines["CMAKE_CUDA_HOST_COMPILER"]
        self.archs, self.why_archs = self.toolchain.choose_archs(request.archs)
        if "CMAKE_CUDA_ARCHITECTURES" in defines and not request.archs:
            self.archs, self.why_archs = [], ""
        listing = os.fsdecode(documents.read_bytes(f"{self.source}/CMakeLists.txt"))
        self._flags = listing + " ".join(defines.values())
        if request.archs or re.search(r"\bCUDA\b", listing):
            self.toolchain.vet(self.archs, self._flags)

    def _command(self) -> list[str]:
        environment, nvcc = self.runner.environment, self.toolchain.nvcc
        defines = {
            **_FIXED,
            "CMAKE_BUILD_TYPE": self.request.build_type,
            "CMAKE_MAKE_PROGRAM": toolchains.packaged_program("ninja", environment),
        }
        for language, variable in (("C", "CC"), ("CXX", "CXX")):
            named = environment.get(variable, "")
            if os.path.isabs(named) and os.path.isfile(named):
                defines[f"CMAKE_{language}_COMPILER"] = toolchains.resolve_compiler(named)
        defines.update(_wheel_defines(nvcc) if nvcc else {})
        defines["CMAKE_CUDA_COMPILER"] = nvcc or "NOTFOUND"
        if self.archs:
            defines["CMAKE_CUDA_ARCHITECTURES"] = ";".join(self.archs)
        # Through a script, because CMake warns of each -D that a project does not use.
        script = "".join(
            f'set({name} [==[{value}]==] CACHE STRING "")\n' for name, value in defines.items()
        )
        documents.write_bytes(defaults := f"{self.tree.path}/buildkit.cmake", os.fsencode(script))
        settled = ["CMAKE_CUDA_COMPILER", *(["CMAKE_CUDA_ARCHITECTURES"] if self.archs else [])]
        own = {k: v for k, v in self.request.defines.items() if k.partition(":")[0] not in settled}
        cmake = toolchains.packaged_program("cmake", environment)
        command = [cmake, "-G", "Ninja", "-S", self.source, "-B", self.tree.path]
        return [*command, "-C", defaults, *(f"-D{name}={value}" for name, value in own.items())]

    def run(self) -> Step:
        self.tree.empty()
        for query in ("codemodel-v2", "toolchains-v1"):
            documents.write_bytes(f"{self.tree.path}/{_API}/query/{query}", b"")
        event = StepEvent("configure", "", self.request.profile, self._command(), self.tree.path)
        step = self.runner.run_script(event, CONFIGURE)
        if event.succeeded:
            self._add_discovery(step)
            self.tree.configuration = self._read(step)
        return step

    def explain(self, event: StepEvent) -> None:
        """Raises a better error than CMake's own, if the toolchain is at fault."""
        if not re.search(r"CMAKE_CUDA_COMPILER|CUDA compiler|CUDACompiler", event.stderr):
            return
        if self.toolchain.nvcc is None:
            raise UsageError(
                "this project needs nvcc",
                "none was found through CUDACXX, CUDA_HOME, PATH or NVIDIA's wheels",
                toolchains.INSTALL_NVCC,
            )
        self.toolchain.vet(self.archs, self._flags)

    def _add_discovery(self, step: Step) -> None:
        """Our own search for the toolchain ran outside the recorder."""
        layout, now = self.runner.layout, self.runner.cache.sources_now()
        facts = [f"env:{name}" for name in toolchains.VARIABLES]
        facts += ["which:nvcc", "host:cpu", "host:gpu", "host:python"]
        for path in self.toolchain.tried:
            facts += [f"{kind}:{layout.name(path)}" for kind in ("kind", "link")]
        for variable in ("CC", "CXX"):
            if os.path.isabs(named := self.runner.environment.get(variable, "")):
                facts += [f"link:{layout.name(named)}"]
            facts += [f"env:{variable}"]
        step.inputs.system = merge([step.inputs.system, {fact: now.value(fact) for fact in facts}])

    def _replies(self, pattern: str) -> list[documents.Document]:
        paths = glob.glob(f"{glob.escape(self.tree.path)}/{_API}/reply/{pattern}-*.json")
        return [documents.decode(documents.read_bytes(path)) for path in sorted(paths)]

    def _read(self, step: Step) -> Configuration:
        targets = {
            target["name"]: target["artifacts"][0]["path"] if target["type"] in _BINARIES else ""
            for target in self._replies("target")
            if not target.get("imported")
            and (target["type"] not in _BINARIES or "artifacts" in target)
        }
        toolchain = {
            each["language"]: " ".join(
                each["compiler"].get(k, "") for k in ("id", "version", "path")
            )
            for reply in self._replies("toolchains")
            for each in reply["toolchains"]
        }
        # Generated files are checked like any output. CMake's own notes are rewritten by ctest.
        step.outputs = {
            name: digest
            for name, digest in step.outputs.items()
            if is_in_project(name) or (is_generated(name) and "/.cmake/" not in name)
        }
        receipt = make_receipt(self.runner, step, shlex.join(step.event.command))
        receipt["stdout"], receipt["stamp"] = "", self.request.key
        return {
            "receipt": receipt,
            "graph": read_graph(self.tree.path),
            "targets": targets,
            "toolchain": toolchain,
            "nvcc": self.toolchain.nvcc or "",
            "archs": self.archs,
            "why_archs": self.why_archs,
        }


def _wheel_defines(nvcc: str) -> dict[str, str]:
    """NVIDIA's wheels keep libraries where nvcc does not look, and lack the libcudart.so link."""
    libraries = f"{os.path.dirname(os.path.dirname(nvcc))}/lib"
    runtimes = sorted(glob.glob(f"{glob.escape(libraries)}/libcudart.so.*"))
    if not runtimes or os.path.exists(f"{libraries}/libcudart.so"):
        return {}
    # nvcc echoes the flag unquoted, so CMake cuts a folder with a space short for the host's links.
    kinds = ("EXE", "MODULE", "SHARED") if " " in libraries else ()
    flags = ["CMAKE_CUDA_FLAGS_INIT", *(f"CMAKE_{kind}_LINKER_FLAGS_INIT" for kind in kinds)]
    return {**dict.fromkeys(flags, f'"-L{libraries}"'), "CUDA_CUDART": runtimes[0]}
