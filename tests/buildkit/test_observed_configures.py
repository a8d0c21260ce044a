"""Under `run`, what a configured tree keeps from earlier configures never passes for fresh."""

import pytest

from tests.buildkit.test_observed_builds import CMAKE, DEFINE, MAIN

pytestmark = pytest.mark.slow

BUILD = ["run", "--", "sh", "-c", "cmake -GNinja -B out && cmake --build out"]
CHECK = """include(CheckIncludeFile)
set(CMAKE_REQUIRED_INCLUDES ${CMAKE_SOURCE_DIR}/first)
check_include_file(value.h FOUND)
add_compile_definitions(VALUE=$<IF:$<BOOL:${FOUND}>,2,1>)
"""
FIND = """find_file(FOUND value.h PATHS first second)
target_compile_options(app PRIVATE -include ${FOUND})
"""
MESON = """project('p', 'c')
first = include_directories('first')
found = meson.get_compiler('c').has_header('value.h', include_directories: first)
executable('app', 'main.c', c_args: found ? '-DVALUE=2' : '-DVALUE=1')
"""


def state(project):
    return project.buildkit("doctor", "out/app", status=None).stdout.split()[0]


@pytest.mark.parametrize(
    ("name", "rules", "first", "again"),
    [
        ("CMakeLists.txt", CMAKE + CHECK, "cmake -GNinja -B out", "cmake --fresh"),
        ("CMakeLists.txt", CMAKE + FIND, "cmake -GNinja -B out", "cmake --fresh"),
        ("meson.build", MESON, "meson setup out", "meson setup --wipe"),
    ],
    ids=["a trial", "a search", "Meson"],
)
def test_a_cached_answer_is_doubted_until_it_is_asked_again(project, name, rules, first, again):
    ninja = ["run", "--", "ninja", "-C", "out"]
    project.write({"main.c": MAIN, name: rules, "first/.keep": "", "second/value.h": DEFINE})
    project.buildkit("run", "--", *first.split())
    project.write({name: rules + "# A second configure takes its answers from the cache.\n"})
    project.buildkit(*ninja)
    assert (project.call("out/app").stdout, state(project)) == ("1", "fresh")
    project.write({"first/value.h": "#define VALUE 2\n"})
    assert state(project) == "stale"
    assert again in project.buildkit(*ninja).stderr
    assert state(project) == "unknown"
    project.buildkit("run", "--", *first.split(), again.split()[-1])
    project.buildkit(*ninja)
    assert (project.call("out/app").stdout, state(project)) == ("2", "fresh")


def test_a_header_that_is_no_longer_configured_is_doubted(project):
    rules = CMAKE + "target_compile_options(app PRIVATE -include value.h -I../second)\n"
    project.write({"main.c": MAIN, "value.in": DEFINE, "second/value.h": "#define VALUE 2\n"})
    project.write({"CMakeLists.txt": rules + "configure_file(value.in value.h)\n"})
    project.buildkit(*BUILD)
    project.write({"CMakeLists.txt": rules})
    assert "value.h, and the last one did not; remove it" in project.buildkit(*BUILD).stderr
    assert state(project) == "unknown"
    (project.root / "out/value.h").unlink()
    project.buildkit(*BUILD)
    assert (project.call("out/app").stdout, state(project)) == ("2", "fresh")


GLOB = """file(COPY parts DESTINATION .)
file(GLOB copies ${CMAKE_BINARY_DIR}/parts/*)
list(LENGTH copies count)
add_compile_definitions(VALUE=${count})
"""


def test_a_configure_that_globs_a_left_over_copy_is_doubted(project):
    project.write({"main.c": MAIN, "CMakeLists.txt": CMAKE + GLOB, "parts/a": "", "parts/b": ""})
    project.buildkit(*BUILD)
    (project.root / "parts/b").unlink()
    project.buildkit(*BUILD)
    assert state(project) == "unknown"
    (project.root / "out/parts/b").unlink()
    project.buildkit("run", "--", "ninja", "-C", "out")
    assert (project.call("out/app").stdout, state(project)) == ("1", "fresh")


EXTERNAL = """cmake_minimum_required(VERSION 3.20)
project(top NONE)
include(ExternalProject)
ExternalProject_Add(part SOURCE_DIR ${CMAKE_SOURCE_DIR}/part
  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_BINARY_DIR})
"""
FETCHED = """include(FetchContent)
FetchContent_Declare(part URL ${CMAKE_SOURCE_DIR}/part SOURCE_SUBDIR none)
FetchContent_MakeAvailable(part)
target_compile_options(app PRIVATE -include ${part_SOURCE_DIR}/value.h)
"""


@pytest.mark.parametrize("rules", [EXTERNAL, CMAKE + FETCHED], ids=["built", "fetched"])
def test_a_stamp_file_stands_for_all_that_its_edge_wrote(project, rules):
    part = {"main.c": '#include "value.h"\n' + MAIN, "value.h": DEFINE}
    part["CMakeLists.txt"] = CMAKE + "install(TARGETS app DESTINATION .)\n"
    project.write({f"part/{name}": text for name, text in part.items()})
    project.write({"main.c": MAIN, "CMakeLists.txt": rules})
    project.buildkit(*BUILD)
    project.edit("part/value.h", "1", "2")
    project.buildkit(*BUILD)
    assert (project.call("out/app").stdout, state(project)) == ("2", "fresh")
