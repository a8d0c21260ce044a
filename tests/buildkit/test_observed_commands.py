"""A configure and its custom commands are observed whole, whatever programs they run."""

import os
import shutil
import sys

import pytest

from buildkit.base.digests import Digests
from buildkit.observe import facts
from buildkit.project.layout import Layout

PRINT = '#include <stdio.h>\n#include "value.h"\nint main(void) { printf("%d\\n", VALUE); }\n'
APP = "add_executable(app main.c value.h)\ninclude_directories(${{CMAKE_BINARY_DIR}})\n"
COMMAND = "add_custom_command(OUTPUT value.h COMMAND {} > value.h)\n" + APP
CONFIGURE = "execute_process(COMMAND {} OUTPUT_FILE value.h)\n" + APP
GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")

GENERATOR = r"""
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char** words) {
  int value = chdir(words[1]) + fgetc(fopen("digit", "r")) - '0' + 10 * !access("more", F_OK);
  for (DIR* listed = opendir("listed"); readdir(listed);) value += 100;
  printf("#define VALUE %d\n", value + (getenv("THOUSAND") ? 1000 : 0));
}"""


@pytest.fixture
def generator(project):
    """A static program, which the recorder cannot see into."""
    project.write({"main.c": PRINT, "digit": "1", "listed/a": "", "../gen.c": GENERATOR})
    project.call("gcc", "-static", "../gen.c", "-o", "../gen")
    return f"{project.root.parent}/gen ${{CMAKE_SOURCE_DIR}}"


@pytest.mark.parametrize("rules", [COMMAND, CONFIGURE], ids=["command", "configure"])
def test_a_static_program_is_observed(project, generator, rules):
    project.cmake(rules.format(generator))
    assert project.output() == "301"
    project.write({"README": ""})
    assert project.buildkit("doctor", project.json("path", "app")["path"]).stdout[:5] == "fresh"
    for name, text, value in [("digit", "2", 302), ("more", "", 312), ("listed/b", "", 412)]:
        project.write({name: text})
        assert name.partition("/")[0] in project.buildkit("path", "app", status=1).stderr
        assert project.output() == str(value)
    assert project.output(env={"THOUSAND": 1}) == "1412"


def build_untraced(project):
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace")
    # A process can have only one tracer.
    taken = ["strace", "-f", "--seccomp-bpf", "-e", "trace=reboot", "-o", os.devnull]
    return project.call(*taken, sys.executable, "-m", "buildkit", "build").stderr


OWN_CALL = r"""#include <stdio.h>
static long call(long number, const char* path) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(path), "S"(0) : "rcx", "r11", "memory");
  return number;
}
int main(void) { printf("#define VALUE %d\n", call(21, "more") == 0); }"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_untraced_only_a_program_with_system_calls_of_its_own_is_unknown(project, level):
    project.write({"main.c": PRINT, "gen.c": GENERATOR, "digit": "1", "listed/a": ""})
    rules = f"add_executable(gen gen.c)\ntarget_compile_options(gen PRIVATE {level})\n"
    project.cmake(rules + COMMAND.format("gen ${CMAKE_SOURCE_DIR}"))
    build_untraced(project)
    project.buildkit("path", "app")
    project.write({"gen.c": OWN_CALL})
    assert "cannot see into gen" in build_untraced(project)
    project.buildkit("path", "app", status=1)


def test_where_nothing_can_be_traced_it_always_runs_and_is_never_fresh(project, generator):
    project.cmake(COMMAND.format(generator))
    assert "cannot see into gen" in build_untraced(project)
    assert "cannot see into gen" in project.buildkit("path", "app", status=1).stderr
    project.edit("digit", "1", "2")
    assert project.output() == "302"


def test_a_cleared_environment_and_a_plugin_that_is_sought_are_observed(project):
    loader = """#include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char** words) {
          void* plugin = dlopen(words[1], RTLD_NOW);
          printf("#define VALUE %d\\n", plugin ? *(int*)dlsym(plugin, "value") : 0);
        }"""
    project.write({"main.c": PRINT, "gen.c": loader})
    project.call("gcc", "gen.c", "-o", "gen", "-ldl")
    project.cmake(COMMAND.format("env -i ${CMAKE_SOURCE_DIR}/gen ${CMAKE_SOURCE_DIR}/plugin.so"))
    assert project.output() == "0"
    for value in (1, 2):
        project.buildkit("path", "app")
        project.write({"plugin.c": f"int value = {value};"})
        project.call("gcc", "-shared", "plugin.c", "-o", "plugin.so")
        assert project.output() == str(value)


@pytest.mark.parametrize("rules", [COMMAND, CONFIGURE], ids=["command", "configure"])
def test_a_step_rests_on_gits_answer_and_not_on_its_files(project, rules):
    count = 'echo "#define VALUE $(git rev-list --count HEAD) /* $(git describe --all --dirty) */"'
    project.write({"main.c": PRINT, "count": count, "notes": "a"})
    project.cmake(rules.format("sh ${CMAKE_SOURCE_DIR}/count"))
    for words in (["init", "-qb", "a"], ["add", "."], ["commit", "-qm", "first"], ["tag", "v1"]):
        project.call(*GIT, *words)
    assert project.output() == "1"
    os.utime(project.root / "notes", (1, 1))
    project.call(*GIT, "add", "notes"), project.call(*GIT, "gc", "-q")
    project.buildkit("path", "app")
    assert project.build()["stderr"].startswith("release: up to date")
    project.write({"notes": "edited"})
    assert "git describe --all --dirty" in project.buildkit("path", "app", status=1).stderr
    project.call(*GIT, "commit", "-qam", "second")
    assert project.output() == "2"


@pytest.mark.parametrize("name", ["data", "kernel.cu"])
def test_a_size_that_cmake_asks_for_is_an_input(project, name):
    size = f"file(SIZE ${{CMAKE_SOURCE_DIR}}/{name} n)\n"
    size += 'file(WRITE ${CMAKE_BINARY_DIR}/value.h "#define VALUE ${n}")'
    project.cmake(size + "\n" + APP.format())
    for text in ("a", "ab"):
        project.write({"main.c": PRINT, name: text})
        assert project.output() == str(len(text))


FIND = """find_program(TOOL tool PATHS ${CMAKE_SOURCE_DIR} NO_DEFAULT_PATH)
file(CONFIGURE OUTPUT value.h CONTENT "#cmakedefine01 TOOL\\n#define VALUE TOOL")
"""


@pytest.mark.parametrize(
    "rules",
    [FIND + APP.format(), COMMAND.format("sh ${CMAKE_SOURCE_DIR}/ask ${CMAKE_SOURCE_DIR}/tool")],
    ids=["find_program", "test"],
)
def test_whether_a_file_can_be_run_is_an_input(project, rules):
    ask = 'test ! -x "$1"; echo "#define VALUE $?"\n'
    project.write({"main.c": PRINT, "ask": ask, "tool": "#!/bin/sh\n"})
    project.cmake(rules)
    assert project.output() == "1"
    (project.root / "tool").chmod(0o644)
    assert "tool changed" in project.buildkit("path", "app", status=1).stderr
    assert project.output() == "0"


@pytest.mark.parametrize("program", ["gen", "${CMAKE_SOURCE_DIR}/../bin/installed"])
def test_a_generator_may_read_any_variable(project, program):
    source = """#include <stdio.h>
#include <string.h>
int main(int count, char** words, char** variables) {
  while (*variables && strcmp(*variables, "CHOICE=1")) ++variables;
  printf("#define VALUE %d\\n", *variables != 0);
}"""
    project.write({"main.c": PRINT, "gen.c": source, "../bin/.keep": ""})
    project.call("gcc", "gen.c", "-o", "../bin/installed")
    project.cmake("add_executable(gen gen.c)\n" + COMMAND.format(program))
    assert [project.output(env=env) for env in ({}, {"CHOICE": 1})] == ["0", "1"]


def test_a_variable_means_nothing_to_a_plain_tool(project):
    project.write({"main.c": PRINT, "value.in": "#define VALUE 1\n"})
    project.cmake(COMMAND.format("cat ${CMAKE_SOURCE_DIR}/value.in | sed s/1/2/"))
    assert project.output() == "2"
    assert project.build(env={"CHOICE": 1})["stderr"].startswith("release: up to date")


IS_LINK = """if(IS_SYMLINK ${CMAKE_SOURCE_DIR}/asked)
set(IS 1)
endif()
file(CONFIGURE OUTPUT value.h CONTENT "#cmakedefine01 IS\\n#define VALUE IS")
"""


@pytest.mark.parametrize("inside", ["asked", "asked/file"], ids=["file", "folder"])
@pytest.mark.parametrize(
    "rules",
    [
        IS_LINK + APP.format(),
        COMMAND.format("sh ${CMAKE_SOURCE_DIR}/ask ${CMAKE_SOURCE_DIR}/asked"),
    ],
    ids=["IS_SYMLINK", "test"],
)
def test_whether_a_path_is_a_link_is_an_input(project, rules, inside):
    project.write({"main.c": PRINT, "ask": 'test ! -L "$1"; echo "#define VALUE $?"\n', inside: ""})
    project.cmake(rules)
    assert project.output() == "0"
    project.call("sh", "-c", "mv asked real; ln -s real asked")
    assert "asked changed" in project.buildkit("path", "app", status=1).stderr
    assert project.output() == "1"
    project.call("rm", "asked")
    assert project.output() == "0"
    project.call("ln", "-s", "nothing", "asked")
    assert project.output() == "1"
    project.call("sh", "-c", "rm asked; mv real asked")
    assert project.output() == "0"


def test_a_name_in_another_case_is_asked_of_the_file_system(tmp_path, monkeypatch):
    """Few machines have one that ignores case, so its answer is given here."""
    (tmp_path / "Value.h").touch()
    absent = {"absent:.": "a.h/b.h/c.h/value.h"}
    assert facts.Snapshot(Layout(str(tmp_path)), Digests()).holds(absent)
    monkeypatch.setattr(facts, "_exists", lambda path: path.endswith("/value.h"))
    monkeypatch.setattr(facts, "_BYTES_PER_PROBE", 1 << 20)
    assert not facts.Snapshot(Layout(str(tmp_path)), Digests()).holds(absent)


@pytest.mark.parametrize(
    "rule",
    [
        "configure_file(value.in ${CMAKE_SOURCE_DIR}/value.h)",
        "configure_file(value.in ${CMAKE_SOURCE_DIR}/value.h COPYONLY)",
        'file(READ value.in v)\nfile(GENERATE OUTPUT ${CMAKE_SOURCE_DIR}/value.h CONTENT "${v}")',
        "file(READ value.in v)\nfile(TOUCH value.in)\nfile(WRITE ${CMAKE_BINARY_DIR}/value.h ${v})",
        "configure_file(value.in value.h)\nexecute_process(COMMAND chmod u+r ../../value.in)",
        "if(${CMAKE_SOURCE_DIR}/value.in IS_NEWER_THAN ${CMAKE_SOURCE_DIR}/value.h)\n"
        "file(COPY_FILE ${CMAKE_SOURCE_DIR}/value.in ${CMAKE_SOURCE_DIR}/value.h)\nendif()",
    ],
    ids=["configured", "copied", "generated", "touched", "chmod", "by date"],
)
def test_a_configure_that_leaves_a_source_as_it_was_comes_to_rest(project, rule):
    project.write({"main.c": PRINT, "value.in": "#define VALUE 1\n"})
    for extra in ("", "set(AGAIN 1)\n"):
        project.cmake(f"{extra}{rule}\n{APP.format()}")
        assert "keep changing" not in project.build()["stderr"]
        project.buildkit("path", "app")
    project.write({"value.in": "#define VALUE 2\n"})
    assert project.output() == "2"


LINK = "file(CREATE_LINK ${CMAKE_SOURCE_DIR}/%s ${CMAKE_BINARY_DIR}/%s SYMBOLIC)\n"


@pytest.mark.parametrize(
    "rules",
    [
        LINK % ("current/value.h", "value.h") + "include_directories(${CMAKE_BINARY_DIR})",
        LINK % ("current", "linked") + "include_directories(${CMAKE_BINARY_DIR}/linked)",
        LINK
        % ("current", "linked")
        + "configure_file(${CMAKE_BINARY_DIR}/linked/value.h copy/value.h)\n"
        "include_directories(${CMAKE_BINARY_DIR}/copy)",
    ],
    ids=["a file", "a folder", "read by CMake"],
)
def test_a_link_in_the_work_tree_leads_to_a_source(project, rules):
    project.write(
        {"main.c": PRINT, "a/value.h": "#define VALUE 1\n", "b/value.h": "#define VALUE 3\n"}
    )
    (project.root / "current").symlink_to("a")
    project.cmake(rules + "\nadd_executable(app main.c)")
    first = project.build()["paths"]["app"]
    project.buildkit("doctor", first)
    project.edit("a/value.h", "1", "2")
    assert project.buildkit("doctor", first, status=1).stdout.startswith("stale")
    assert project.output() == "2"
    project.call("ln", "-sfn", "b", "current")
    assert project.output() == "3"


@pytest.mark.parametrize("way", [["build"], ["run", "--", "make"]], ids=["build", "run"])
def test_a_links_own_text_is_an_input(project, way):
    project.write({"main.c": PRINT, "ask": 'echo "#define VALUE $(readlink "$1" | wc -c)"\n'})
    project.write({"Makefile": "app:\n\tsh ask link > value.h; cc main.c -o app\n"})
    project.cmake(COMMAND.format("sh ${CMAKE_SOURCE_DIR}/ask ${CMAKE_SOURCE_DIR}/link"))
    for text in ("ask", "./ask"):
        project.call("ln", "-sfn", text, "link")
        project.buildkit(*way)
        assert project.call(project.json("path", "app")["path"]).stdout == f"{len(text) + 1}\n"
