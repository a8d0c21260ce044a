"""Runs CMake in an empty work tree, under the recorder, and reads what it wrote."""

from __future__ import annotations

import glob
import os
import re
import shlex

from buildkit.base import documents
from buildkit.base.errors import BuildFailed, UsageError
from buildkit.compile.cache import Step
from buildkit.compile.events import StepEvent
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake import comments, nested, nvidia_wheels, pinned_files, presets
from buildkit.drivers.cmake.edges import make_receipt
from buildkit.drivers.cmake.scripts import run_script
from buildkit.drivers.cmake.tree import Configuration, WorkTree
from buildkit.observe.facts import merge
from buildkit.project import toolchain as toolchains
from buildkit.project.layout import is_generated, is_in_project
from buildkit.project.settings import Request
from buildkit.tools.ninja_graph import read_graph

_API = ".cmake/api/v1"
_BINARIES = ("EXECUTABLE", "STATIC_LIBRARY", "SHARED_LIBRARY", "MODULE_LIBRARY")
_REWRITTEN = re.compile(r"/\.cmake/|/\.git/|/\.ninja_|/Testing/")  # By ctest, git or a stray Ninja.
# ctest would hide each compiler from us, to time it and leave files that differ on every run.
_MEASURING = re.compile(r'(?:"[^"]*/ctest"|[^\s"]*/ctest) --(?:instrument|launch) .*? -- +')
_FIXED = {
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "CMAKE_SUPPRESS_REGENERATION": "ON",  # We decide when, by content.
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
    """Making one finds the toolchain and resolves the preset."""

    def __init__(self, runner: Runner, tree: WorkTree, request: Request) -> None:
        self.runner, self.tree, self.request = runner, tree, request
        self.source = source_folder(runner.layout.root, request)
        _refuse_odd_path(self.source, "move or rename the project")
        _refuse_odd_path(
            tree.path, "set BUILDKIT_STORE, or the link in .buildkit/, to another folder"
        )
        self.cmake = toolchains.packaged_program("cmake", runner.environment)
        self.preset = presets.Preset({}, {})
        if request.preset is not None:
            self.preset = presets.resolve(
                self.cmake, self.source, request.preset, runner.environment
            )
        self.environment = {**runner.environment, **self.preset.environment}
        own = {name.partition(":")[0]: value for name, value in request.defines.items()}
        defines = {**self.preset.defines, **own}
        self.toolchain = toolchains.Toolchain(self.environment, defines.get("CMAKE_CUDA_COMPILER"))
        if "CMAKE_CUDA_HOST_COMPILER" in defines:
            self.toolchain.host_compiler = defines["CMAKE_CUDA_HOST_COMPILER"]
        self.archs, self.why_archs = self.toolchain.choose_archs(request.archs)
        if "CMAKE_CUDA_ARCHITECTURES" in defines and not request.archs:
            self.archs, self.why_archs = [], ""
        self._defined = " ".join(defines.values())
        # The project may choose its own host compiler, so that alone is no reason to refuse yet.
        if request.archs and self.toolchain.refuses(self.archs):
            self._vet()

    def _command(self) -> list[str]:
        environment, nvcc = self.environment, self.toolchain.nvcc
        defines = {
            **_FIXED,
            "CMAKE_MAKE_PROGRAM": toolchains.packaged_program("ninja", self.runner.environment),
        }
        if build_type := self.request.build_type or self.preset.build_type:
            defines["CMAKE_BUILD_TYPE"] = build_type
        for language, variable in (("C", "CC"), ("CXX", "CXX")):
            named = environment.get(variable, "")
            if os.path.isabs(named) and os.path.isfile(named):
                defines[f"CMAKE_{language}_COMPILER"] = toolchains.resolve_compiler(named)
        defines.update(nvidia_wheels.defines(nvcc) if nvcc else {})
        if nvcc or self.toolchain.is_off:
            named = ";".join([nvcc or "NOTFOUND", *self.toolchain.flags])
            defines["CMAKE_CUDA_COMPILER"] = named
        if self.archs:
            defines["CMAKE_CUDA_ARCHITECTURES"] = ";".join(self.archs)
        # Through a script, because CMake warns of each -D that a project does not use.
        # A preset's values win over it, but for those that the request or the toolchain settles.
        settled = ["CMAKE_CUDA_COMPILER", *(["CMAKE_CUDA_ARCHITECTURES"] if self.archs else [])]
        unset = presets.FOR_MANY_TYPES if self.preset.build_type else ()
        script = "".join(f"unset({name} CACHE)\n" for name in unset) + "".join(
            f'set({name} [==[{value}]==] CACHE STRING ""{" FORCE" * (name in settled)})\n'
            for name, value in defines.items()
        )
        documents.write_bytes(defaults := f"{self.tree.path}/buildkit.cmake", os.fsencode(script))
        own = {k: v for k, v in self.request.defines.items() if k.partition(":")[0] not in settled}
        preset = [] if self.request.preset is None else ["--preset", self.request.preset]
        command = [self.cmake, *preset, "-G", "Ninja", "-S", self.source, "-B", self.tree.path]
        return [*command, "-C", defaults, *(f"-D{name}={value}" for name, value in own.items())]

    def run(self) -> Step:
        self.tree.empty(keep_outputs=True)
        for query in ("codemodel-v2", "toolchains-v1"):
            documents.write_bytes(f"{self.tree.path}/{_API}/query/{query}", b"")
        event = StepEvent("configure", "", self.request.profile, self._command(), self.tree.path)
        placed = pinned_files.put_in_place(self.runner)
        step, downloads = run_script(self.runner, self.tree, event, may_download=True)
        if event.succeeded:
            pinned_files.keep(self.runner, step, downloads)
            step.outputs.update((name, self.runner.output_digest(name)) for name in placed)
            self._add_discovery(step)
            self.tree.configuration = self._read(step, downloads)
            self.tree.bring_back(self.tree.configuration["graph"])
        elif flag := nvidia_wheels.lost_flag(self.toolchain, event.stderr):
            self.toolchain.flags.append(flag)
            return self.run()
        return step

    def explain(self, event: StepEvent) -> None:
        """Raises a better error than CMake's own, if the toolchain is at fault."""
        said = " ".join(event.stderr.split())
        if policy := re.search(r"Policy (CMP\d+) may not be set to OLD behavior", said):
            raise BuildFailed(
                "this project needs CMake 3",
                f"it asks for the old behaviour of {policy[1]}, which CMake 4 has dropped",
                f"set {toolchains.CMAKE} to the path of a CMake 3, or run `pip install 'cmake<4'`",
            )
        if not re.search(r"CMAKE_CUDA_COMPILER|CUDA compiler|CUDACompiler", event.stderr):
            return
        if self.toolchain.nvcc is None:
            raise UsageError(
                "this project needs nvcc",
                "none was found through CUDACXX, CUDA_HOME, PATH or NVIDIA's wheels",
                toolchains.INSTALL_NVCC,
            )
        self._vet()

    def _vet(self) -> None:
        listing = os.fsdecode(documents.read_bytes(f"{self.source}/CMakeLists.txt"))
        self.toolchain.vet(self.archs, f"{listing} {self._defined}")

    def _add_discovery(self, step: Step) -> None:
        """Our own search for the toolchain ran outside the recorder."""
        layout, now = self.runner.layout, self.runner.cache.sources_now()
        facts = [f"env:{name}" for name in toolchains.VARIABLES]
        facts += ["which:nvcc", "host:cpu", "host:gpu", "host:python"]
        facts += [f"file:{layout.name(f'{self.source}/{leaf}')}" for leaf in presets.FILES]
        if self.toolchain.nvcc and (folder := nvidia_wheels.libraries(self.toolchain.nvcc)):
            facts += [f"list:{layout.name(folder)}"]
        for path in self.toolchain.tried:
            facts += [f"{kind}:{layout.name(path)}" for kind in ("kind", "link")]
        for variable in ("CC", "CXX"):
            if os.path.isabs(named := self.environment.get(variable, "")):
                facts += [f"link:{layout.name(named)}"]
            facts += [f"env:{variable}"]
        step.inputs.system = merge([step.inputs.system, {fact: now.value(fact) for fact in facts}])

    def _replies(self, pattern: str) -> list[documents.Document]:
        paths = glob.glob(f"{glob.escape(self.tree.path)}/{_API}/reply/{pattern}-*.json")
        return [documents.decode(documents.read_bytes(path)) for path in sorted(paths)]

    def _remark(self) -> str:
        name = self.request.profile
        if name not in presets.names(self.cmake, self.source, self.environment):
            return ""
        return f"this is buildkit's profile, and CMake's preset {name} needs `--preset {name}`"

    def _listings(self, step: Step) -> comments.Listings:
        paths = {
            os.path.normpath(os.path.join(self.source, folder["source"], "CMakeLists.txt"))
            for model in self._replies("codemodel")
            for folder in model["configurations"][0]["directories"]
        }
        once = (p for p in paths if os.path.exists(p) and os.stat(p).st_ino in step.opened_once)
        return comments.only_run(self.runner.layout, once, step.inputs.sources, step.event.stderr)

    def _read(self, step: Step, downloads: list[str]) -> Configuration:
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
        # Generated files are checked like any output.
        step.outputs = {
            name: digest
            for name, digest in step.outputs.items()
            if is_in_project(name) or (is_generated(name) and not _REWRITTEN.search(name))
        }
        receipt = make_receipt(self.runner, step, shlex.join(step.event.command))
        receipt["stdout"], receipt["stamp"] = "", self.request.key
        graph = read_graph(self.tree.path)
        for edge in graph["edges"]:
            if "/ctest" in edge["command"]:
                edge["command"] = _MEASURING.sub("", edge["command"])
        nested.join_external_projects(graph)
        return {
            "receipt": receipt,
            "graph": graph,
            "targets": targets,
            "toolchain": toolchain,
            "nvcc": self.toolchain.nvcc or "",
            "archs": self.archs,
            "why_archs": self.why_archs,
            "environment": self.preset.environment,
            "downloads": downloads,
            "listings": self._listings(step),
            "remark": self._remark(),
        }
