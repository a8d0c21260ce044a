"""The rule itself: after any sequence of changes, a build gives what one from nothing gives."""

import os
import random
import shutil
from pathlib import Path

import pytest

from buildkit.project.toolchain import packaged_program

LISTING = """
file(GLOB sources src/*.c)
configure_file(config.h.in config.h)
add_custom_command(OUTPUT table.h COMMAND cat ${CMAKE_SOURCE_DIR}/tables/* > table.h)
add_library(parts STATIC ${sources} table.h)
target_include_directories(parts PUBLIC first second ${CMAKE_BINARY_DIR})
target_compile_definitions(parts PRIVATE LISTED=1)
add_executable(app main.c)
target_link_libraries(app -Wl,--whole-archive parts -Wl,--no-whole-archive)
"""
UNIT = """#include <stdio.h>
#include <config.h>
#include <table.h>
#include <{header}>
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
__attribute__((constructor)) static void show(void) {{
  printf("%s %d %d %d %d %d %d\\n", __LINE__ ? __FILE__ + sizeof __FILE__ - 5 : 0,
         {digit}, HEADER, OPTIONAL, CONFIG, TABLE, LISTED);
}}
"""
HEADERS = ("x.h", "y.h")


class Editor:
    """Every write has an old date, and leaves the file's size as it was."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.defines = ["-DSETTING=1"]
        self.history = []
        project.cmake(LISTING)
        self.put("main.c", "int main(void) {}\n")
        self.put("config.h.in", "#define CONFIG 0@SETTING@\n")
        self.put("tables/a", "#define TABLE 1\n")
        for header in HEADERS:
            self.put(f"second/{header}", "#define HEADER 1\n")
        for name in ("one", "two"):
            self.put(f"src/{name}.c", UNIT.format(header=self.random.choice(HEADERS), digit=1))

    def put(self, name, text):
        self.project.write({name: text})
        os.utime(self.project.root / name, (1e9, 1e9))

    def files(self):
        paths = sorted(self.project.root.rglob("*"))
        names = [str(path.relative_to(self.project.root)) for path in paths if path.is_file()]
        return {n: (self.project.root / n).read_text() for n in names if ".buildkit" not in n}

    def toggle(self, name, text):
        path = self.project.root / name
        path.unlink() if path.exists() else self.put(name, text)

    def change(self):
        files, digit = self.files(), self.random.randint(1, 9)
        self.history.append((files, list(self.defines)))
        header = self.random.choice(HEADERS)
        unit = self.random.choice(
            [name for name in files if name.startswith("src/") and name[-1] == "c"]
        )
        changes = {
            "edit a unit": lambda: self.put(unit, UNIT.format(header=header, digit=digit)),
            "edit a header": lambda: self.put(f"second/{header}", f"#define HEADER {digit}\n"),
            "shadow a header": lambda: self.toggle(f"first/{header}", f"#define HEADER {digit}\n"),
            "optional": lambda: self.toggle("src/optional.h", f"#define OPTIONAL {digit}\n"),
            "add a unit": lambda: self.toggle("src/new.c", UNIT.format(header=header, digit=digit)),
            "rename": lambda: (self.project.root / unit).rename(
                self.project.root / f"src/r{digit}.c"
            ),
            "table": lambda: self.toggle("tables/b", f"#undef TABLE\n#define TABLE {digit}\n"),
            "template": lambda: self.put("config.h.in", f"#define CONFIG {digit}@SETTING@\n"),
            "listing": lambda: self.project.cmake(LISTING.replace("LISTED=1", f"LISTED={digit}")),
            "define": lambda: self.defines.__setitem__(0, f"-DSETTING={digit % 3}"),
            "flags": lambda: self.defines.append(f"-DCMAKE_C_FLAGS_RELEASE=-O{digit % 3}"),
            "delete the tree": lambda: shutil.rmtree(self.project.root / ".buildkit", True),
            "revert": self.revert,
            "revert again": self.revert,
        }
        name = self.random.choice(list(changes))
        changes[name]()
        return name

    def revert(self):
        files, defines = self.random.choice(self.history)
        for name in self.files().keys() - files.keys():
            (self.project.root / name).unlink()
        for name, text in files.items():
            self.put(name, text)
        self.defines = list(defines)


def plain_output(project, defines, tree):
    """From CMake and Ninja alone, so that the judge shares no code with what it judges."""
    cmake, ninja = (packaged_program(name, os.environ) for name in ("cmake", "ninja"))
    options = [f"-DCMAKE_MAKE_PROGRAM={ninja}", "-DCMAKE_BUILD_TYPE=Release", *defines]
    project.call(cmake, "-GNinja", "-B", tree, *options)
    project.call(ninja, "-C", tree)
    return project.call(tree / "app").stdout


@pytest.mark.parametrize(("seed", "builds"), [(1, 3), pytest.param(2, 25, marks=pytest.mark.slow)])
def test_every_build_equals_a_build_from_nothing(project, compiled_tools, tmp_path, seed, builds):
    editor, story = Editor(project, int(os.environ.get("BUILDKIT_TEST_SEED", seed))), []
    project.build(*editor.defines)
    for turn in range(builds):
        story += [editor.change() for _ in range(editor.random.randint(1, 3))]
        ours = project.build(*editor.defines)
        expected = plain_output(project, editor.defines, tmp_path / f"plain{turn}")
        assert project.call(ours["paths"]["app"]).stdout == expected, story

        shutil.copytree(compiled_tools, tmp_path / f"store{turn}/v1/tools")
        fresh = project.clone(f"fresh{turn}", tmp_path / f"store{turn}").build(*editor.defines)
        assert ours["fingerprints"] == fresh["fingerprints"], story
        assert Path(ours["paths"]["app"]).read_bytes() == Path(fresh["paths"]["app"]).read_bytes()
