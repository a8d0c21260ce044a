"""Reads an nvcc or gcc command line: what kind of step it is, and its spelling in a key."""

from __future__ import annotations

import os
import re
import shlex

from buildkit.base import documents
from buildkit.compile import colours
from buildkit.project.layout import Layout, tidy

COMPILE, DEVICE_LINK, LINK = "compile", "device-link", "link"
NVCC, GCC = "nvcc", "gcc"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GCC_NAME = re.compile(r"(?:.*-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-[\d.]+)?")
_CACHES = _words("ccache sccache buildkit-launcher")
_SOURCE = re.compile(r".*\.(?:c|cc|cp|cpp|cxx|c\+\+|C|cu|s|S|sx|i|ii|cppm|ixx)")
_HEADER = re.compile(r".*\.(?:h|hh|H|hp|hxx|hpp|HPP|h\+\+|tcc)")
_THREADS = re.compile(r"(?:-t=?|--threads=)\d+|(-t|--threads)")
# Options whose value is a path that only says where to read or write.
_PATH_OPTIONS = (
    *("--system-include", "--include-path", "--library-path", "--pre-include", "--output-file"),
    *("--dependency-output", "--dependency-target-name", "--compiler-bindir", "-ccbin"),
    *("--output-directory", "-odir"),
    *("-idirafter", "-isystem", "-imacros", "-include", "-iquote", "-MF", "-MT", "-MQ"),
    *("-I", "-L", "-o", "-T"),
)
_VALUE_OPTIONS = _words(
    """-x --x -D -U -l -u -z -e -B -arch -code -gencode -rdc -std -t -cudart -cudadevrt -target
    -maxrregcount -default-stream -isysroot -Werror -Xcompiler -Xlinker -Xptxas -Xcicc
    -Xcudafe -Xnvlink -Xfatbin -Xassembler -Xpreprocessor -Xclang --param --sysroot --threads
    --compiler-options --linker-options --ptxas-options --generate-code --gpu-architecture
    --gpu-code --define-macro --std --keep-dir"""
)
_TO_OBJECT = _words("-c --compile -dc --device-c -dw --device-w")
_TO_DEVICE_CODE = _words("-ptx --ptx -cubin --cubin -fatbin --fatbin")
_NOT_OURS = _words(
    """- -E -M -MM -S -r -? -V -### --help --version -dryrun --dryrun -fsyntax-only -lib --lib -run
    --run -cuda --cuda --preprocess --generate-dependencies -Wl,-r -Wl,--version -Wl,-v"""
)
_OPTIONS_FILE = re.compile(r"(?:@|--options-file=|-optf=)(.+)", re.DOTALL)
_LINKER_PATH = re.compile(
    r"(-Wl,(?:--version-script|--dynamic-list|--script|-T|-Map|-rpath-link)[=,]?)(/.*)", re.DOTALL
)


def family_of(program: str) -> str | None:
    name = os.path.basename(program)
    return NVCC if name.startswith("nvcc") else GCC if _GCC_NAME.fullmatch(name) else None


def without_caches(argv: list[str]) -> list[str]:
    """A second cache below ours could answer from a key that misses inputs."""
    while len(argv) > 1 and os.path.basename(argv[0]) in _CACHES:
        argv = argv[1:]
    is_our_script = len(argv) > 3 and argv[1] == "-IS" and argv[2].endswith("buildkit/launcher.py")
    return argv[3:] if is_our_script else argv


class Command:
    """A command that we understand. Paths are absolute; `arguments` has options files expanded."""

    def __init__(self, program: list[str], given: list[str], cwd: str, family: str) -> None:
        self.program, self.given, self.cwd, self.family = program, given, cwd, family
        self.options_files: dict[str, str] = {}  # Path to the digest of the text that was read.
        self.arguments = self._expand(given, 0)
        self.inputs: list[str] = []
        self._options: dict[str, str] = {}
        self._paths_at: dict[int, int] = {}  # Argument index to where its path starts.
        self._flags: set[str] = set()
        self._read_arguments()
        self.sources = [p for p in self.inputs if _SOURCE.fullmatch(p)]
        self.makes_object = bool(self._flags & _TO_OBJECT)
        self.precompiles = family == GCC and self._takes_a_header()
        if self._flags & {"-dlink", "--device-link"}:
            self.kind = DEVICE_LINK
        elif self.makes_object or self.precompiles or self._flags & _TO_DEVICE_CODE:
            self.kind, self.sources = COMPILE, self.inputs
        else:
            self.kind = LINK
        self.output = self._path_option("-o", "--output-file") or self._default_output()
        self._output_folder = self._path_option("-odir", "--output-directory")
        if self._output_folder and self.output:
            self.output = os.path.join(self._output_folder, os.path.basename(self.output))
        self.depfile = self._path_option("-MF", "--dependency-output")
        if not self.depfile and self._flags & {"-MD", "-MMD"} and self.output:
            self.depfile = os.path.splitext(self.output)[0] + ".d"

    @property
    def argv(self) -> list[str]:
        return [*self.program, *self.given]

    @property
    def paths(self) -> list[str]:
        """The program, and each input, output and search folder, as spelled."""
        given = (
            self.arguments[i][at:] for i, at in self._paths_at.items() if i < len(self.arguments)
        )
        return [*filter(None, given), *self.program]

    @property
    def folders(self) -> list[str]:
        """Those that it names, which hold its include folders."""
        return list(filter(os.path.isdir, map(self.absolute, self.paths)))

    @property
    def depfile_target(self) -> str:
        named = ("-MT", "--dependency-target-name", "-o", "--output-file")
        given = (self._options[name] for name in named if name in self._options)
        return next(given, os.path.basename(self.output))

    def absolute(self, path: str) -> str:
        return path if path[:1] == "/" else f"{self.cwd.rstrip('/')}/{path}"

    def _expand(self, arguments: list[str], depth: int) -> list[str]:
        expanded: list[str] = []
        rest = iter(arguments)
        for argument in rest:
            separate = argument in ("--options-file", "-optf")
            found = _OPTIONS_FILE.fullmatch("@" + next(rest, "") if separate else argument)
            if not found:
                expanded.append(argument)
                continue
            if depth > 8:
                raise ValueError("options files include one another")
            for name in [found[1]] if argument[0] == "@" else found[1].split(","):
                data = documents.read_bytes(path := tidy(self.absolute(name)))
                self.options_files[path] = documents.digest_bytes(data)
                expanded += self._expand(shlex.split(os.fsdecode(data)), depth + 1)
        return expanded

    def _read_arguments(self) -> None:
        rest = iter(enumerate(self.arguments))
        for index, argument in rest:
            self._flags.add(argument)
            if not argument.startswith("-"):
                self._paths_at[index] = 0
                if os.path.isfile(path := self.absolute(argument)):
                    self.inputs.append(path)
            elif argument in _PATH_OPTIONS:
                index, self._options[argument] = next(rest, (index, ""))
                self._paths_at[index] = 0
            elif argument in _VALUE_OPTIONS and (argument != "-Werror" or self.family == NVCC):
                following = self.arguments[index + 1 : index + 2]
                if following and (argument != "-Werror" or following[0][:1] != "-"):
                    next(rest)
            elif linker := _LINKER_PATH.fullmatch(argument):
                self._paths_at[index] = len(linker[1])
            elif argument.startswith(_PATH_OPTIONS) and not argument.startswith(("-obj", "-opt")):
                option = next(o for o in _PATH_OPTIONS if argument.startswith(o))
                self._paths_at[index] = len(option) + argument.startswith(option + "=")
                self._options[option] = argument[self._paths_at[index] :]

    def _takes_a_header(self) -> bool:
        if not self.inputs:
            return False
        chosen = re.findall(r"\0-x\0?([\w+-]+)", "\0" + "\0".join(self.arguments))
        return chosen[0].endswith("header") if chosen else all(map(_HEADER.fullmatch, self.inputs))

    def _path_option(self, *names: str) -> str:
        value = next((self._options[name] for name in names if name in self._options), "")
        return self.absolute(value) if value and value != "-" else ""

    def _default_output(self) -> str:
        if "-o" in self._options:
            return ""
        if self.precompiles:
            return self.inputs[0] + ".gch"
        if self.kind == COMPILE and self.makes_object and self.inputs:
            return self.absolute(os.path.splitext(os.path.basename(self.inputs[0]))[0] + ".o")
        return self.absolute("a.out") if self.kind == LINK else ""

    def is_understood(self) -> bool:
        if self._flags & _NOT_OURS or any(f.startswith(("-print", "-dumpv")) for f in self._flags):
            return False
        if self._output_folder and (self.depfile or {"-o", "--output-file"} & set(self._options)):
            return False  # nvcc has rules of its own for where these go.
        is_device = os.path.exists(self.output) and not os.path.isfile(self.output)
        if not self.output or is_device or not self.inputs:
            return False
        return self.kind != COMPILE or len(self.inputs) == 1

    def portable(self, layout: Layout) -> list[str]:
        """The command as it goes into a key, less the flags that cannot change its output.

        Only source, include and output paths change.
        """
        spelled = [layout.portable(word) for word in self.program]
        for index, argument in enumerate(self.arguments):
            at = self._paths_at.get(index)
            moved = argument if at is None else argument[:at] + layout.portable(argument[at:])
            if not (moved[:2] == "-I" and moved[2:] in layout.idle):
                spelled.append(moved)
        return [word for word in self.without_threads(spelled) if not colours.FLAG.fullmatch(word)]

    def without_threads(self, words: list[str]) -> list[str]:
        if self.family != NVCC:
            return words
        kept: list[str] = []
        rest = iter(words)
        for word in rest:
            is_passed_on = bool(kept) and kept[-1] in _VALUE_OPTIONS
            if is_passed_on or not (found := _THREADS.fullmatch(word)):
                kept.append(word)
            elif found[1]:
                next(rest, None)
        return kept


def parse(argv: list[str], cwd: str, assumed_family: str | None = None) -> Command | None:
    """None for anything but one compile or one link. `assumed_family` names an odd compiler."""
    argv = without_caches(argv)
    first_option = next((i for i, word in enumerate(argv) if word[:1] in "-@"), len(argv))
    at = next((i for i, word in enumerate(argv[:first_option]) if family_of(word)), None)
    family = assumed_family if at is None else family_of(argv[at])
    if family is None or os.path.basename(argv[0]) == "cmake":
        return None
    try:
        command = Command(argv[: (at or 0) + 1], argv[(at or 0) + 1 :], cwd, family)
    except (OSError, ValueError):
        return None  # The compiler will say what is wrong with its options file.
    return command if command.is_understood() else None
