"""Under the launcher a compiler does what it does by itself, within one budget for the machine."""

import contextlib
import os
import pty
import shutil
import sys

import pytest

from buildkit.compile import command as commands
from buildkit.compile import file_macro
from buildkit.project.layout import Layout
from tests.buildkit.conftest import PACKAGE

LAUNCHER = f"{sys.executable} -IS {PACKAGE}/launcher.py"


def files(project):
    found = (path for path in project.root.rglob("*") if path.is_file())
    return {str(path.relative_to(project.root)): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    "flags",
    [
        "-c a.cc -Wp,-MD,out/deps.mk",
        "-c a.cc -g -gsplit-dwarf -o out/b.o",
        "-c a.cc -fstack-usage -fdump-tree-original -dumpdir out/",
        "-c m.cc -std=c++20 -fmodules-ts",
        "-x c++-header a.h",
    ],
)
def test_every_file_that_a_step_writes_comes_back(project, flags):
    sources = {"a.cc": '#include "a.h"\nint f() { return 1; }\n', "a.h": "", "out/.keep": ""}
    project.write(sources | {"m.cc": "export module m;\n"})
    bare = project.clone("bare")
    bare.call("g++", *flags.split())
    project.launch("g++", *flags.split())
    first = files(project)
    assert first.keys() == files(bare).keys()
    for name in first.keys() - {*sources, "m.cc"}:
        (project.root / name).unlink()
    project.launch("g++", *flags.split())
    assert files(project) == first and project.json("stats")["hits"] == 1


def test_a_dependency_file_names_the_clone_that_gets_it(project):
    project.write({"a.c": '#include "a.h"\n', "a.h": ""})
    for each in (project, project.clone("clone")):
        each.launch("gcc", "-c", each.root / "a.c", "-Wp,-MMD,.deps")
        assert f"{each.root}/a.h" in (each.root / ".deps").read_text()
    assert project.json("stats")["hits"] == 1


def test_a_links_dependency_file_is_the_bare_linkers(project):
    project.write({"a.c": "int main(void) {}\n"})
    project.call("gcc", "-c", "a.c")
    said = []
    for run in (project.call, project.launch, project.launch):
        run("gcc", "a.o", "-o", "app", "-Wl,--dependency-file=link.d")
        said.append((project.root / "link.d").read_text())
    assert said[0] == said[1] == said[2]


def test_a_failed_compile_leaves_the_old_object_and_a_growing_list_grows(project):
    project.write({"a.c": "int a;\n"})
    for _ in range(2):
        project.launch("gcc", "-c", "a.c", env={"DEPENDENCIES_OUTPUT": "all.d"})
    assert (project.root / "all.d").read_text().count("a.o:") == 2
    project.write({"a.c": "oops\n"})
    project.launch("gcc", "-c", "a.c", status=1)
    assert (project.root / "a.o").exists()


def test_nvccs_folders_and_threads(project, nvcc):
    project.write({"k.cu": "__global__ void k() {}\n", "k.o": "mine", "out/.keep": ""})
    flags = ["-c", "k.cu", "--output-directory=out", "--keep", "--keep-dir", "out"]
    project.launch(nvcc, *flags, "--threads", "1")
    first = files(project)
    assert first["k.o"] == b"mine" and {"out/k.o", "out/k.ptx"} <= first.keys()
    shutil.rmtree(project.root / "out"), project.write({"out/.keep": ""})
    project.launch(nvcc, *flags, "-t4")
    assert files(project) == first and project.json("stats")["hits"] == 1


def test_only_flags_that_cannot_change_the_output_leave_the_key(tmp_path):
    (tmp_path / "k.cu").touch()

    def key(*flags):
        parsed = commands.parse(["nvcc", "-c", "k.cu", *flags], str(tmp_path))
        return parsed.portable(Layout(str(tmp_path)))

    assert key() == key("--threads=0") == key("-t", "8") == key("-fdiagnostics-color=always")
    assert "-t" in key("-Xlinker", "-t")


def in_terminal(project, *command):
    ours, theirs = pty.openpty()
    process = project.start(*LAUNCHER.split(), *command, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    process.communicate()
    return shown.decode()


def test_one_result_serves_a_terminal_and_a_log(project):
    project.env = {k: v for k, v in project.env.items() if k not in ("NO_COLOR", "GCC_COLORS")}
    project.write({"a.c": "int main(void) { int unused; }\n"})
    command = ["gcc", "-Wall", "-c", "a.c"]
    assert project.launch(*command).stderr == project.call(*command).stderr
    assert "\x1b[" in in_terminal(project, *command)
    assert "\x1b[" not in in_terminal(project, *command, "-fno-diagnostics-color")
    assert "\x1b[" in project.launch(*command, "-fdiagnostics-color").stderr
    assert project.json("stats")["misses"] == 1


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("auto data = path(__FILE__).parent_path();", True),
        ("#define HERE __FILE__\n#define AT __LINE__\n", True),
        ("open(std::source_location::current().file_name());", True),
        ("#define CHECK(x) fail(#x, __FILE__, \\\n  __LINE__)", False),
        ('auto name = std::strstr(__FILE__, "project");', False),
        ("#define NAME (strrchr(__FILE__, '/') ? strrchr(__FILE__, '/') + 1 : __FILE__)", False),
        ("std::string folder(__FILE__, strrchr(__FILE__, '/'));", True),
        ("auto end = strrchr(__FILE__, '/'); open_beside(__FILE__, end);", True),
        ("FILE* out = open(options.file_name());", False),
    ],
)
def test_which_uses_of_the_file_macro_need_the_real_path(tmp_path, text, needs):
    (tmp_path / "a.cc").write_text(text)
    assert file_macro.may_open_files(str(tmp_path / "a.cc")) == needs


def test_a_program_finds_its_data_through_the_file_macro(project):
    project.cmake("add_executable(app main.c checked.c)")
    project.write(
        {
            "here.h": '#define DATA __FILE__ ".txt"\n',
            "main.c": '#include <stdio.h>\n#include "here.h"\n'
            'int main(void) { putchar(fgetc(fopen(DATA, "r"))); }\n',
            "checked.c": "#undef NDEBUG\n#include <assert.h>\nvoid f(int x) { assert(x); }\n",
            "main.c.txt": "1",
        }
    )
    clone = project.clone("clone")
    clone.write({"main.c.txt": "2"})
    for each, compiled, said in [(project, 2, "1"), (clone, 1, "2")]:
        built = each.build()
        assert len(built["compiled"]) == compiled
        assert each.call("env", "-C", "/", built["paths"]["app"]).stdout == said


@pytest.mark.parametrize(
    ("includes", "compiles", "is_real"),
    [
        ("#ifndef OUTER\n#define OUTER\n#if 0\n#endif\n#include <here.h>\n#endif\n", 1, True),
        ('#ifdef _WIN32\n#include "here.h"\n#endif\n', 1, False),
        ('#ifndef _WIN32\n#include "here.h"\n#endif\n', 2, True),
        ('/*\n#include "here.h"\n*/\n', 2, False),
    ],
)
def test_a_header_that_needs_real_paths_is_mostly_foreseen(project, includes, compiles, is_real):
    wrapper = f'#!/bin/sh\necho "$*" >>../calls\nexec {shutil.which("gcc")} "$@"\n'
    project.write(
        {
            "../bin/gcc": wrapper,
            "include/here.h": "#define HERE __FILE__\n",
            "include/outer.h": includes,
            "a.c": '#include "outer.h"\nvoid say(const char*, int);\n'
            "void f(void) { say(__FILE__, __LINE__); }\n",
        }
    )
    project.launch("../bin/gcc", "-Iinclude", "-c", project.root / "a.c")
    assert (project.root.parent / "calls").read_text().count("a.c") == compiles
    assert (bytes(project.root / "a.c") in (project.root / "a.o").read_bytes()) == is_real


OVERLAP = """
import os, sys, threading, time
from buildkit.base.processes import Processes
from buildkit.compile.budget import Budget
from buildkit.store.store import Store
store = Store()
store.create()
budget = Budget(store, os.environ, Processes())
budget._jobs = 8  # As on a larger machine.
def work():
    with budget.taking(0), open("log", "ab", buffering=0) as log:
        log.write(b"(")
        deadline = time.time() + 20
        while open("log").read().count("(") < int(sys.argv[1]) and time.time() < deadline:
            time.sleep(0.01)
        time.sleep(0.05)
        log.write(b")")
for _ in range(4):
    threading.Thread(target=work).start()
"""


@pytest.mark.parametrize(("tool", "most"), [("make", 1), ("make -j3", 3), ("ninja -j3", 3)])
def test_passes_keep_within_the_jobs_of_the_tool_above(project, tool, most):
    step = f"{sys.executable} overlap.py {most}"
    project.write({"overlap.py": OVERLAP, "Makefile": f"all: a b\na b:\n\t{step}\n"})
    project.write({"build.ninja": f"rule r\n command = {step}\nbuild a: r\nbuild b: r\n"})
    project.env = {k: v for k, v in project.env.items() if "MAKE" not in k}
    assert "jobserver" not in project.call(*tool.split()).stderr
    log = (project.root / "log").read_text()
    assert max(2 * log[:at].count("(") - at for at in range(len(log))) == most


def test_builds_share_their_memory_and_a_compile_that_outgrows_it_starts_again(project, tmp_path):
    grow = (
        "import os, time\n"
        f"log = os.open('/proc/self/root{tmp_path}/log', os.O_RDWR | os.O_CREAT | os.O_APPEND)\n"
        "os.write(log, b'(')\n"
        "while os.fstat(log).st_size < 2: time.sleep(0.01)\n"
        "held = b'x' * (330 << 20)\n"
        "for _ in range(2000):\n"
        "    if os.fstat(log).st_size > 2: break\n"
        f"    starts = [p for p in os.listdir('{tmp_path}/ids') if os.path.exists('/proc/' + p)]\n"
        "    if len(starts) < 2: break\n"
        "    time.sleep(0.01)\n"
        "os.write(log, b')')\n"
    )
    compiling = f": > {tmp_path}/ids/$$; {sys.executable} grow.py"
    gcc = f'#!/bin/sh\n[ "$1" = --version ] || {{ {compiling}; }}\n'
    project.write({"../bin/gcc": gcc + f'exec {shutil.which("gcc")} "$@"\n', "../ids/none": ""})
    project.write({"grow.py": grow, "a.c": "", "b.c": ""})
    started = [
        project.start(*LAUNCHER.split(), "../bin/gcc", "-c", name, env={"BUILDKIT_MEMORY": "600M"})
        for name in ("a.c", "b.c")
    ]
    assert [(each.communicate()[1], each.returncode) for each in started] == [("", 0)] * 2
    assert (tmp_path / "log").read_text() == "(()()"


def test_stats_names_the_input_that_differed(hello):
    hello.build()
    hello.edit("b/value.h", "1", "2"), hello.edit("other.c", "0", "2")
    hello.build()
    hello.build("-DCMAKE_C_FLAGS=-DMORE")
    hello.clone("clone").build()
    stats = hello.json("stats", "--zero")
    assert (stats["hits"], stats["misses"]) == (2, 6) and stats["size"] > 0
    said = [(miss["source"], *miss["differences"]) for miss in stats["reasons"]]
    assert sorted(said[:4]) == [
        ("main.c", "b/value.h changed"),
        ("main.c", "its command gained -DMORE"),
        ("other.c", "its command gained -DMORE"),
        ("other.c", "other.c changed"),
    ]
    assert stats["seconds_saved"] > 0 and "0 hits, 0 misses" in hello.buildkit("stats").stdout
