"""`buildkit why` must foretell what the next build then does."""

import os
import shutil


def pending(project, *arguments, **options):
    steps = project.json("why", *arguments, **options)["steps"]
    return {step["name"]: "; ".join(each["text"] for each in step["reasons"]) for step in steps}


def test_why_names_the_file_the_flag_and_the_variable(hello):
    assert "no build here yet" in hello.buildkit("why").stdout
    hello.build()
    assert "would run nothing" in hello.buildkit("why").stdout
    hello.edit("b/value.h", "1", "2")
    assert pending(hello) == {"main.c": "b/value.h changed", "app": "after main.c"}
    assert hello.build()["compiled"] == ["main.c"]

    with open(hello.root / "CMakeLists.txt", "a") as file:
        file.write("set_source_files_properties(other.c PROPERTIES COMPILE_OPTIONS -O1)\n")
        file.write("target_sources(app PRIVATE new.c)\n")
    hello.write({"new.c": "int added;\n"})
    tree = sorted((hello.root / ".buildkit").rglob("*"))
    found = pending(hello)
    assert found["other.c"] == "its command gains -O1" and found["new.c"] == "it is new"
    assert "main.c" not in found and found["CMake"] == "CMakeLists.txt changed"
    assert sorted((hello.root / ".buildkit").rglob("*")) == tree
    assert hello.build()["compiled"] == ["new.c", "other.c"]

    found = pending(hello, "-DCMAKE_C_FLAGS=-g")
    assert found["CMake"] == "-D CMAKE_C_FLAGS: (not given) -> -g" and "gains -g" in found["main.c"]
    assert "the variable CPATH changed" in pending(hello, env={"CPATH": "/nowhere"})["main.c"]


def test_why_names_a_changed_compiler(hello):
    hello.write({"../tools/bin/gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} "$@"\n'})
    hello.env["CC"] = os.path.normpath(hello.root / "../tools/bin/gcc")
    hello.build()
    hello.edit("../tools/bin/gcc", '"$@"', '-O1 "$@"')
    assert "tools/bin/gcc changed" in pending(hello)["main.c"]


def test_why_follows_a_file_or_names_the_copy_that_counts(hello):
    assert "nothing has been built" in hello.buildkit("why", "main.c", status=1).stderr
    hello.write({"old/value.h": "#define VALUE 9\n", "notes.txt": "hello\n"})
    hello.build()
    reached = hello.json("why", "b/value.h")
    assert (reached["units"], reached["artifacts"]) == (["main.c"], ["app"])
    assert hello.json("why", "CMakeLists.txt")["steps"] == ["CMake"]
    assert hello.json("why", "/usr/include/stdio.h")["units"] == ["main.c"]
    said = hello.buildkit("why", "old/value.h").stdout
    assert said == "old/value.h is not an input; this other copy is:\n  b/value.h\n"
    assert "no build here reads it" in hello.buildkit("why", "notes.txt").stdout
    assert "did you mean b/value.h?" in hello.buildkit("why", "value.h", status=2).stderr
    hello.edit("b/value.h", "1", "2")
    assert "has changed" in hello.buildkit("why", "b/value.h").stdout
