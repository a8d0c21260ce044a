"""The recorder by itself: what it does not record of a project's files, it must own up to."""

import os
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from buildkit.base.digests import Digests
from buildkit.observe.observer import SCRIPT, Observer
from buildkit.observe.recorder import Recording, recorder_library
from buildkit.project.layout import Layout


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")


def observed(project, compiled_tools, *command):
    """The names that the step's facts and outputs are about, and whether it is in doubt."""
    observer, started = Observer(Layout(str(project.root)), Digests()), time.time_ns()
    with Recording(recorder_library(str(compiled_tools)), project.env) as recording:
        subprocess.run(command, cwd=project.root, env=recording.environment, check=True)
        seen = observer.observe(recording, SCRIPT, started)
    names = set(seen.outputs)
    for fact, value in (seen.inputs.sources | seen.inputs.system).items():
        kind, _, name = fact.partition(":")
        leaves = value.split("/") if kind == "absent" else [""]
        names.update(os.path.normpath(os.path.join(name, leaf)) for leaf in leaves)
    return names, any(fact.startswith("blind:") for fact in seen.inputs.sources)


FILES = {
    "data/a.txt": "a\n",
    "listed/b.txt": "",
    "Makefile": "-include absent.mk\nall: $(wildcard listed/*)\n\t@cat data/a.txt\n",
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": "fn main() {}\n",
    "main.go": "package main\n",
    "read.cmake": "file(READ data/a.txt a)\nfile(GLOB b listed/*)\ninclude(absent OPTIONAL)\n",
}
NODE = """const fs = require("fs");
    fs.statSync("absent", {throwIfNoEntry: false}); fs.readdirSync("listed");
    fs.promises.readFile("data/a.txt").then(() => fs.promises.stat("Makefile"));"""
PYTHON = "import os; open('data/a.txt').read(); os.listdir('listed'); os.path.exists('absent')"
TOOLS = {
    "sh": ["sh", "-c", "read a < data/a.txt; echo listed/*; [ -e absent ] || ls -R data"],
    "make": ["make", "-r"],
    "cmake": ["cmake", "-P", "read.cmake"],
    "python": [sys.executable, "-S", "-c", PYTHON],
    "node": ["node", "-e", NODE],
    "perl": ["perl", "-e", 'open A, "data/a.txt"; <A>; -e "absent"; @b = glob "listed/*"'],
    "cargo": ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"],
    "go": ["gofmt", "-l", "main.go"],
    "git": ["git", "hash-object", "data/a.txt"],
}


@pytest.mark.parametrize("tool", TOOLS)
def test_every_project_file_that_strace_sees_is_recorded(project, compiled_tools, tmp_path, tool):
    need("strace"), need(TOOLS[tool][0])
    project.write(FILES)
    project.call("strace", "-f", "-e", "trace=%file", "-o", tmp_path / "calls", *TOOLS[tool])
    calls = re.findall(r'(?m)^\d+ +\w+\((?:AT_FDCWD, )?"([^"]+)"', (tmp_path / "calls").read_text())
    names = {os.path.relpath(project.root / path, project.root) for path in calls}
    names = {name for name in names if not name.startswith(".")}
    recorded, is_blind = observed(project, compiled_tools, *TOOLS[tool])
    assert names and (tool == "go" or not names - recorded)
    # Some builds of cargo hold system calls of their own, though none is made here.
    assert is_blind == (tool == "go") or tool == "cargo"


HEADERS = "dirent dlfcn fcntl fts ftw stdio stdlib sys/stat sys/syscall unistd wordexp"
CALLS = [
    ('syscall(SYS_statx, AT_FDCWD, "absent", 0, 0, room)', "absent"),
    ('syscall(SYS_openat, AT_FDCWD, "data/a.txt", O_RDONLY)', "data/a.txt"),
    ('syscall(SYS_renameat2, AT_FDCWD, "main.go", AT_FDCWD, "moved", 0)', "moved"),
    ('readlink("absent", room, 9)', "absent"),
    ('scandirat(AT_FDCWD, "listed", (struct dirent***)room, 0, 0)', "listed"),
    ('dlclose(dlopen("./plugin.so", RTLD_NOW))', "plugin.so"),
    ('fexecve(open("/bin/true", O_PATH), argv, (char*[]){0})', None),
    ('execle("/bin/true", "true", (char*)0, (char*[]){0})', None),
    ('clearenv(), system("true")', None),
    ('ftw("listed", visit, 1)', None),
    ('fts_open((char*[]){"listed", 0}, FTS_PHYSICAL, 0)', None),
    ('wordexp("listed/*", (wordexp_t*)room, 0)', None),
]


def test_the_c_librarys_other_ways_to_files_are_recorded_or_owned_up_to(project, compiled_tools):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    cases = "".join(f"case {index}: {call}; break;\n" for index, (call, _) in enumerate(CALLS))
    main = f"""{includes}_Alignas(8) char room[4096];
        int visit(const char* path, const struct stat* status, int kind) {{ return 0; }}
        int main(int argc, char** argv) {{ switch (atoi(argv[1])) {{ {cases} }} }}"""
    project.write(FILES | {"main.c": main, "plugin.c": ""})
    project.call("gcc", "-D_GNU_SOURCE", "main.c", "-o", "main", "-ldl")
    project.call("gcc", "-shared", "plugin.c", "-o", "plugin.so")
    for index, (call, name) in enumerate(CALLS):
        recorded, is_blind = observed(project, compiled_tools, "./main", str(index))
        assert (name in recorded and not is_blind) if name else is_blind, call


def test_a_damaged_or_endless_log_leaves_the_step_in_doubt(project, compiled_tools):
    chance, observer = random.Random(1), Observer(Layout(str(project.root)), Digests())
    pieces = [b"r", b"t", b"w", b"1 2 ", b"/", b"\0", b" ", b"-", b"\xff", b"x/."]
    logs = [b"".join(chance.choices(pieces, k=8)) + b"\0" for _ in range(300)]
    for log in [*logs, b"t1 2 /bin/sh\0e" + b"a" * (9 << 20)]:
        with Recording(recorder_library(str(compiled_tools)), project.env) as recording:
            Path(recording.environment["BUILDKIT_RECORD"]).write_bytes(log)
            assert observer.observe(recording, SCRIPT, 0).inputs.doubts
