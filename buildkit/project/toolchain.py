"""Finds nvcc, CMake and Ninja, and refuses early what this nvcc cannot take."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping

from buildkit.base.errors import BuildkitError, UsageError
from buildkit.project import host
from buildkit.project.environment import which
from buildkit.project.option_values import ARCH_SETS, parse_archs

DEFAULT_ARCH = "80"  # With its PTX, this runs on every GPU since Ampere.
CMAKE = "BUILDKIT_CMAKE"
# Together with the paths that were tried, these decide what `Toolchain` finds.
VARIABLES = (CMAKE, "CUDAARCHS", "CUDACXX", "CUDAHOSTCXX", "CUDA_HOME", "CUDA_PATH", "PATH")
INSTALL_NVCC = "install the CUDA toolkit, or this package's extra, as in `pip install '.[cuda]'`"


def _package_folders() -> list[str]:
    return [entry for entry in sys.path if entry.endswith("-packages")]


def packaged_program(name: str, environment: Mapping[str, str]) -> str:
    """cmake, ctest or ninja from its PyPI package, else from PATH."""
    if name != "ninja" and (chosen := environment.get(CMAKE)):
        cmake = which(chosen, environment)
        if cmake is None:
            raise UsageError(f"{chosen} is not a program", f"{CMAKE} names it", f"correct {CMAKE}")
        beside = os.path.join(os.path.dirname(os.path.realpath(cmake)), name)
        return cmake if name == "cmake" else beside
    package = "ninja" if name == "ninja" else "cmake"
    places = [f"{folder}/{package}/data/bin/{name}" for folder in _package_folders()]
    if any(os.path.isdir(f"{folder}/{package}") for folder in _package_folders()):
        places.append(f"{sys.prefix}/bin/{name}")
    found = next(filter(None, (which(place, environment) for place in [*places, name])), None)
    if found is None:
        raise BuildkitError(
            f"{name} was not found",
            "it is neither installed with buildkit nor on PATH",
            f"run `pip install {package}`",
        )
    return found


def resolve_compiler(path: str) -> str:
    """One spelling for each compiler. Its own name stays: gcc and ccache act on the name."""
    real = os.path.realpath(path)
    folder, name = os.path.split(path)
    return real if os.path.basename(real) == name else f"{os.path.realpath(folder)}/{name}"


def _words(text: str) -> list[str]:
    program, gap, flags = text.partition(" -")  # The path before the first flag may hold a space.
    try:
        return [program.strip("\"' "), *shlex.split(gap + flags)]
    except ValueError:
        return [text]


class Toolchain:
    """`nvcc` is None when there is none. `tried` lists the paths that were looked at."""

    def __init__(self, environment: Mapping[str, str], chosen: str | None = None) -> None:
        self.environment = environment
        self.tried: list[str] = []
        self.flags: list[str] = []  # Those that came with its name.
        self.is_off = False
        self.nvcc = self._find_nvcc(chosen)
        self.host_compiler = environment.get("CUDAHOSTCXX") or None

    def _find_nvcc(self, chosen: str | None) -> str | None:
        setting = "CUDACXX" if chosen is None else "CMAKE_CUDA_COMPILER"
        named = self.environment.get("CUDACXX") if chosen is None else chosen
        if named is not None and (named.upper() in ("NOTFOUND", "OFF") or chosen == ""):
            self.is_off = True
            return None
        if named:
            found = self._try(named)
            if found is None:  # CMake's list, or the program and its flags as a shell has them.
                program, *self.flags = named.split(";") if chosen else _words(named)
                found = self._try(program)
            if found is None:
                raise UsageError(
                    f"{named} is not a program",
                    f"{setting} names it as the CUDA compiler",
                    f"set {setting} to the path of nvcc, or to OFF to build without CUDA",
                )
            return found
        homes = [self.environment.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
        places = [f"{home}/bin/nvcc" for home in homes if home]
        places += ["nvcc", *(f"{folder}/nvidia/cu13/bin/nvcc" for folder in _package_folders())]
        return next(filter(None, map(self._try, places)), None)

    def _try(self, place: str) -> str | None:
        found = which(place, self.environment)
        if found or "/" in place:
            self.tried.append(found or os.path.abspath(place))
        return resolve_compiler(found) if found else None

    def _ask(self, *command: str) -> tuple[bool, str]:
        try:
            done = subprocess.run(
                command, capture_output=True, stdin=subprocess.DEVNULL, env=self.environment
            )
        except OSError as error:
            return False, f"{command[0]}: {error.strerror}"
        return done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")

    def version(self) -> str:
        found = re.search(r"\bV(\d[\d.]+)", self._ask(self.nvcc or "nvcc", "--version")[1])
        return f"nvcc {found[1]}" if found else "this nvcc"

    def choose_archs(self, asked: list[str]) -> tuple[list[str], str]:
        """The architectures to build for, and a remark if they were chosen by default."""
        if self.nvcc is None:
            if asked:
                raise UsageError(
                    f"cannot build for the architecture {', '.join(asked)}",
                    "no nvcc was found through CUDACXX, CUDA_HOME, PATH or NVIDIA's wheels",
                    INSTALL_NVCC,
                )
            return [], ""
        given = self.environment.get("CUDAARCHS", "").strip()
        if not asked and given.upper() in ("OFF", "FALSE", "NO", "N", "0"):
            return ["OFF"], ""  # CMake then passes no architecture.
        asked = asked or parse_archs(given)
        if asked and "native" not in asked:
            return asked, ""
        present = host.gpu_archs()
        if asked and not present:
            raise UsageError(
                "cannot build for the architecture native",
                "no GPU is visible",
                "name the architecture, as in --arch 90",
            )
        if not present:
            return [DEFAULT_ARCH], "the default with no GPU"
        return parse_archs(" ".join([*asked, *present]).replace("native", "")), ""

    def vet(self, archs: list[str], flags: str) -> None:
        """Raises one error for all that nvcc would refuse. `flags` are the project's for it."""
        if self.nvcc is None:
            return
        problems = [self._arch_problem(self.nvcc, archs), self._host_problem(self.nvcc, flags)]
        found = [problem for problem in problems if problem]
        if found:
            subjects, causes, fixes = zip(*found, strict=True)
            subject = f"{self.version()} cannot take {' or '.join(subjects)}"
            raise UsageError(subject, "; ".join(causes), "; ".join(fixes))

    def refuses(self, archs: list[str]) -> bool:
        return bool(self.nvcc and self._arch_problem(self.nvcc, archs))

    def _arch_problem(self, nvcc: str, archs: list[str]) -> tuple[str, str, str] | None:
        known = sorted(set(re.findall(r"compute_(\d+)", self._ask(nvcc, "--list-gpu-arch")[1])))
        archs = [arch for arch in archs if arch not in (*ARCH_SETS, "OFF")]
        refused = [a for a in archs if a.partition("-")[0].rstrip("af") not in known]
        if not known or not refused:
            return None
        return (
            f"the architecture {', '.join(refused)}",
            f"it builds for {', '.join(sorted(known, key=int))}",
            "pass one of those to --arch, or set CUDACXX to another nvcc",
        )

    def _host_problem(self, nvcc: str, flags: str) -> tuple[str, str, str] | None:
        command = [nvcc, "-E", "-x", "cu", os.devnull, "-o", os.devnull]
        command += ["-ccbin", self.host_compiler] if self.host_compiler else []
        if "allow-unsupported-compiler" in flags + self.environment.get("CUDAFLAGS", ""):
            return None
        works, output = self._ask(*command)
        refusal = re.search(r"#error -- (unsupported [^!\n]*![^!\n]*)", output)
        if works or not refusal:
            return None
        steps = re.findall(r"^#\$ (.* -E .*)", self._ask(*command, "--dryrun")[1], re.MULTILINE)
        compiler = shlex.split(steps[0])[0] if steps else "gcc"
        version = self._ask(compiler, "-dumpfullversion", "-dumpversion")[1].strip()
        return (
            f"the host compiler {compiler} {version}",
            refusal[1].replace("!", ":", 1).strip(),
            "set CUDAHOSTCXX to a supported g++",
        )
