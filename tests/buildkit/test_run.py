"""`buildkit run` under make, Ninja and CMake."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

SOURCES = {
    "main.c": '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }\n',
    "value.c": '#include "value.h"\nint value(void) { return VALUE + EXTRA; }\n',
    "value.h": "#define VALUE 1\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n",
}
MAKEFILE = f"""\
.SECONDARY:
CC := {shutil.which("gcc")}
dist/app: app
\tmkdir -p dist && cp app dist/
app: main.o libvalue.a
\t$(CC) -o $@ $^
libvalue.a: value.o
\tar rcs $@ $^
%.o: %.c
\t$(CC) $(CFLAGS) -O1 -c $< -o $@
"""
NINJA = """\
rule cc
  command = cc -c $in -o $out
rule link
  command = cc $in -o $out
build main.o: cc main.c
build value.o: cc value.c
build app: link main.o value.o
"""


def run(project, *words, **options):
    done = project.buildkit("run", "--json", "--", *words, **options)
    return json.loads(done.stdout)


def states(project, *arguments, **options):
    return {each["state"] for each in project.json("doctor", *arguments, **options)["libraries"]}


@pytest.fixture
def tree(project):
    project.write({**SOURCES, "Makefile": MAKEFILE})
    return project


def test_the_first_run_on_a_stale_tree_then_only_what_changed(tree):
    tree.call("make")
    tree.edit("value.h", "VALUE 1", "VALUE 2")
    dates = {name: (tree.root / name).stat().st_mtime_ns for name in (*SOURCES, "Makefile")}
    assert run(tree, "make")["compiled"] == ["main.c", "value.c"]
    assert tree.call("dist/app").stdout == "2"
    assert states(tree) == {"fresh"}

    linked = (tree.root / "app").stat().st_mtime_ns
    again = run(tree, "make", "-j2")
    assert again["compiled"] == again["cached"] == []
    assert [each["state"] for each in again["programs"]] == ["fresh", "fresh"]
    assert (tree.root / "app").stat().st_mtime_ns == linked

    tree.edit("value.h", "VALUE 2", "VALUE 3")
    third = run(tree, "make")
    assert (third["compiled"], third["cached"]) == (["value.c"], [])
    assert "value.h changed" in third["reasons"]
    assert tree.call("dist/app").stdout == "3"
    tree.edit("value.h", "VALUE 3", "VALUE 2")
    assert run(tree, "make")["cached"] == ["value.c"]
    assert tree.call("dist/app").stdout == "2"
    assert dates == {name: (tree.root / name).stat().st_mtime_ns for name in dates}


def test_flags_that_make_does_not_track(tree):
    run(tree, "make")
    run(tree, "make", "CFLAGS=-DEXTRA=10")
    assert tree.call("dist/app").stdout == "11"
    run(tree, "make", env={"CFLAGS": "-DEXTRA=20"})
    assert tree.call("dist/app").stdout == "21"
    assert run(tree, "make")["compiled"] == []
    tree.edit("Makefile", "-O1", "-DEXTRA=30")
    message = tree.json("doctor", "app", status=1)["findings"][0]["message"]
    assert message == "Makefile changed"
    run(tree, "make")
    assert tree.call("dist/app").stdout == "31"
    assert states(tree) == {"fresh"}


def test_a_mixed_program_is_listed_unit_by_unit_with_no_store(tree):
    run(tree, "make")
    (tree.root / "value.c").touch()
    assert states(tree) == {"fresh"}
    tree.edit("value.h", "VALUE 1", "VALUE 2")
    shutil.copy(tree.root / "app", copy := tree.root.parent / "deployed")
    shutil.rmtree(tree.store)
    finding = tree.json("doctor", copy, status=1)["findings"][0]
    assert finding["evidence"] == ["value.c: stale (value.h changed)", "main.c: fresh"]
    assert not tree.store.exists()


def test_sources_that_come_and_go_through_a_wildcard(tree):
    tree.edit("Makefile", "a: value.o", "a: $(patsubst %.c,%.o,$(wildcard v*.c))")
    run(tree, "make")
    (tree.root / "Makefile").touch()
    assert states(tree) == {"fresh"}
    tree.write({"v2.c": "int two;\n"})
    assert "v2.c was added" in tree.buildkit("doctor", "app", status=1).stdout
    assert run(tree, "make")["compiled"] == ["v2.c"]
    (tree.root / "v2.c").unlink()
    run(tree, "make")
    assert tree.call("ar", "t", "libvalue.a").stdout == "value.o\n"
    assert states(tree) == {"fresh"}


def test_a_process_is_judged_by_what_it_has_loaded(tree):
    tree.launch("cc", "-shared", "value.c", "-o", "libvalue.so")
    code = "import ctypes; ctypes.CDLL('./libvalue.so'); print(flush=True); input()"
    with tree.start(sys.executable, "-c", code, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        assert states(tree, "--pid", process.pid) == {"fresh"}
        tree.edit("value.h", "VALUE 1", "VALUE 2")
        assert "value.h changed" in tree.buildkit("doctor", "--pid", process.pid, status=1).stdout


def test_fix_stays_inside_the_build_whatever_a_stamp_or_a_rule_names(tree):
    tree.write(
        {"Makefile": "app: ../outside.o\n\tcc main.c $< -o $@\n../%.o: value.c\n\tcc -c $< -o $@\n"}
    )
    run(tree, "make")
    tree.edit("value.h", "VALUE 1", "VALUE 2")
    tree.call("ln", "-s", "../outside.o", "link.o")
    removals = tree.json("doctor", ".", "../outside.o", "--fix", status=None)["removals"]
    assert [each["path"] for each in removals] == [str(tree.root / "app")]


def test_a_plain_build_in_between_is_not_trusted(tree):
    run(tree, "make")
    tree.call("sh", "-c", "rm value.o; make -B CFLAGS=-DEXTRA=5")
    assert "fresh" not in states(tree)
    assert run(tree, "make")["compiled"] == []
    assert tree.call("dist/app").stdout == "1"


def test_an_unstamped_object_in_a_stamped_link_is_not_fresh(tree):
    tree.call("cc", "-c", "value.c")
    tree.launch("cc", "main.c", "value.o", "-o", "solo")
    assert "fresh" not in states(tree, "solo")


def test_a_changed_tool_is_named(tree):
    wrapper = tree.root.parent / "bin/gcc"
    tree.write({"../bin/gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} -DEXTRA=1 "$@"\n'})
    run(tree, "make", f"CC={wrapper}")
    tree.edit("../bin/gcc", "EXTRA=1", "EXTRA=2")
    assert "bin/gcc changed" in tree.json("doctor", status=1)["findings"][0]["message"]
    run(tree, "make", f"CC={wrapper}")
    assert tree.call("dist/app").stdout == "3"


def test_a_program_that_stays_stale_fails_the_run(tree):
    run(tree, "sh", "-c", script := "test -e ../skip || make app")
    tree.write({"../skip": ""})
    tree.edit("value.h", "VALUE 1", "VALUE 2")
    result = run(tree, "sh", "-c", script, status=1)
    assert result["status"] == 0 and result["findings"][0]["code"] == "stale"


def test_status_signals_and_errors_are_passed_on(tree):
    assert tree.buildkit("run", "--", "sh", "-c", "echo out; exit 7", status=7).stdout == "out\n"
    assert "cannot run nothing" in tree.buildkit("run", "--", "nothing", status=2).stderr
    with tree.start("buildkit", "run", "--", "sh", "-c", "echo up; exec sleep 60") as running:
        running.stdout.readline()
        running.send_signal(signal.SIGTERM)
        assert running.wait() == 128 + signal.SIGTERM
    tree.call("make")
    date = (tree.root / "app").stat().st_mtime_ns
    tree.edit("value.c", "EXTRA", "missing")
    last = tree.buildkit("run", "--", "make", status=2).stderr.splitlines()[-10:]
    assert "cannot compile value.c" in "\n".join(last)
    assert (tree.root / "app").stat().st_mtime_ns == date


def test_one_compile_leaves_nothing_of_itself_to_the_next(project):
    """The compiler is a script, so that it can say where it finds itself."""
    says = 'echo "$PWD $(umask) $(nice) $(ulimit -Hf) ${MARK-} $(readlink /proc/$$/fd/7)"'
    script = f'#!/bin/sh\n[ "$1" = --version ] || {says}\nexec {shutil.which("gcc")} "$@"\n'
    project.write({"../bin/gcc": script} | {f"sub/u{n}.c": f"int u{n};" for n in range(10)})
    oddities = ["MARK=1", "umask 077;", "nice -n 3", "ulimit -f 99999;", "exec 7</dev/zero;"]
    lines = [
        f"(cd sub; {how} ../../bin/gcc -c u{n}.c) | cat"
        for n, how in enumerate(each for odd in oddities for each in (odd, ""))
    ]
    plain = project.call("sh", "-c", "\n".join(lines)).stdout
    assert len(set(plain.splitlines())) == 6
    done = project.buildkit("run", "--", "sh", "-c", "\n".join(lines))
    assert done.stdout == plain and "10 compiled" in done.stderr


def test_a_run_that_was_idle_before_still_catches_a_compiler(tree):
    script = "make app; test ! -s /dev/stdin || cc -c value.c -o late.o"
    (source := tree.root.parent / "asked").write_text("")
    for text, compiled in (("", ["main.c", "value.c"]), ("", []), ("yes", ["value.c"])):
        source.write_text(text)
        with source.open() as given:
            assert run(tree, "sh", "-c", script, stdin=given)["compiled"] == compiled


def test_it_says_when_nvcc_was_never_needed(tree):
    assert run(tree, "make")["findings"] == []
    tree.write({"kernel.cu": "__global__ void kernel() {}\n"})
    assert "nvcc was never needed" in tree.buildkit("run", "--", "make").stderr
    tree.buildkit("run", "--require-cuda", "--", "make", status=1)
    assert "no-cuda" in [each["code"] for each in tree.json("doctor")["findings"]]


@pytest.mark.parametrize("cache", ["ccache", "sccache"])
def test_beside_another_cache(tree, cache, tmp_path):
    if not shutil.which(cache):
        pytest.skip(f"needs {cache}")
    tree.env |= {"CCACHE_DIR": str(tmp_path / "c"), "SCCACHE_DIR": str(tmp_path / "c")}
    if cache == "ccache":  # sccache would leave a server running.
        tree.call("make", "CC=ccache gcc")
    for old, new in ("12", "23"):
        tree.edit("value.h", f"VALUE {old}", f"VALUE {new}")
        assert "value.c" in run(tree, "make", f"CC={cache} gcc")["compiled"]
        assert tree.call("dist/app").stdout == new
    assert states(tree) == {"fresh"}


def test_ninja_in_a_folder_with_an_awkward_name(project):
    project.write({**SOURCES, "build.ninja": NINJA})
    project = project.clone("dé jà $(x) 'q'", project.root.parent / "a store")
    project.env["PATH"] += ":" + os.path.dirname(sys.executable)
    project.call("ninja")
    project.edit("value.h", "VALUE 1", "VALUE 2")
    assert "unwatched-input" in [each["code"] for each in project.json("doctor")["findings"]]
    run(project, "ninja")
    project.edit("value.h", "VALUE 2", "VALUE 3")
    assert run(project, "ninja")["compiled"] == ["value.c"]
    assert project.call("./app").stdout == "3"


@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.slow)]
)
def test_a_cmake_tree_that_was_configured_without_us(project, generator):
    project.write(SOURCES)
    project.env["PATH"] += ":" + os.path.dirname(sys.executable)
    body = "add_library(value SHARED value.c)\nadd_executable(app main.c)\n"
    project.cmake(body + "target_link_libraries(app value)\nadd_compile_options(-DEXTRA=0)")
    project.call("cmake", "-B", "build", "-G", generator)
    project.call("cmake", "--build", "build")
    assert {each["code"] for each in project.json("doctor")["findings"]} == {"unknown"}
    project.write({"value.h": SOURCES["value.h"].replace("VALUE 1", "VALUE 2")})
    assert "value.h" in project.json("doctor", "build", status=1)["findings"][0]["message"]

    run(project, "cmake", "--build", "build")
    assert project.json("doctor")["findings"] == []
    project.edit("value.h", "VALUE 2", "VALUE 3")
    assert run(project, "cmake", "--build", "build")["compiled"] == ["value.c"]
    assert project.call("build/app").stdout == "3"

    project.edit("CMakeLists.txt", "add_compile_options(-DEXTRA=0", "add_definitions(-DEXTRA=10")
    assert "CMakeLists.txt" in project.json("doctor", status=1)["findings"][0]["message"]
    run(project, "cmake", "--build", "build")
    assert project.call("build/app").stdout == "13"
    assert project.json("doctor")["findings"] == []
    assert "buildkit" not in (project.root / "build/CMakeCache.txt").read_text()


def test_the_launcher_alone_under_cmake(project):
    report = "char hex[65]; buildkit_fingerprint(hex); puts(hex);"
    text = f"#include <stdio.h>\n#include <buildkit_fingerprint.h>\nint main(void) {{ {report} }}\n"
    project.write({"main.c": text})
    project.cmake("add_executable(app main.c)\ntarget_link_libraries(app buildkit::fingerprint)")
    project.env["PATH"] = os.path.dirname(sys.executable) + ":" + project.env["PATH"]
    include = project.buildkit("where", "cmake").stdout.strip()
    project.call("cmake", "-B", "build", f"-DCMAKE_PROJECT_INCLUDE={include}")
    project.call("cmake", "--build", "build")
    inspected = project.json("inspect", "build/app")
    assert project.call("build/app").stdout.strip() == inspected["fingerprint"]
    assert states(project) == {"fresh"}
