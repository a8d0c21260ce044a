"""Edits chosen to fool a build tool. `edit` keeps each file's date, and mostly its size."""

import json
import os
import select
import shutil
import sys
from pathlib import Path

import pytest

PRINT = '#include <stdio.h>\nint main(void) { printf("%d\\n", VALUE); }\n'
APP = "add_executable(app main.c)\n"
GCC = shutil.which("gcc")


def test_content_decides_and_dates_do_not(hello):
    first = hello.build()
    hello.edit("b/value.h", "1", "2")
    assert "b/value.h changed" in hello.buildkit("path", "app", status=1).stderr
    second = hello.build()
    assert second["compiled"] == ["main.c"] and "b/value.h changed" in second["stderr"]
    assert hello.output() == "2"

    hello.edit("b/value.h", "2", "1")
    os.utime(hello.root / "b/value.h", (0, 0))
    assert hello.json("path", "app")["path"] == first["paths"]["app"]
    hello.write({"b/unused.h": "", "notes.txt": ""})
    for path in hello.root.glob("*.*"):
        path.touch()
    assert hello.build()["compiled"] == hello.build("--tree")["compiled"] == []
    assert hello.output() == "1"


def test_a_path_that_was_absent_is_an_input(hello):
    hello.write(
        {
            "b/outer.h": '#if __has_include("x.h")\n#define VALUE 3\n'
            "#else\n#include <value.h>\n#endif\n"
        }
    )
    assert hello.output() == "1"
    hello.write({"a/value.h": "#define VALUE 2\n"})
    assert "a/value.h was added" in hello.buildkit("path", "app", status=1).stderr
    assert hello.output() == "2"
    hello.write({"b/x.h": ""})
    assert hello.output() == "3"


def test_a_tree_filled_from_hits_still_follows_its_headers(hello):
    hello.build()
    clone = hello.clone("clone")
    assert clone.build()["compiled"] == []
    depfile = (clone.root / ".buildkit/release/CMakeFiles/app.dir/main.c.o.d").read_text()
    assert f"{clone.root}/b/value.h" in depfile
    clone.edit("b/value.h", "1", "2")
    assert clone.output() == "2"
    clone.write({"b/outer.h": "#define VALUE 3\n"})
    (clone.root / "b/value.h").unlink()
    assert clone.output() == "3"
    assert "compile" not in clone.build("--tree")["stderr"]


@pytest.mark.parametrize("flavour", ["", "SYSTEM"])
def test_a_retargeted_link_is_followed(project, tmp_path, flavour):
    # gcc resolves the path of a system header before it opens it.
    for value in (1, 2):
        (tmp_path / f"v{value}").mkdir()
        (tmp_path / f"v{value}/value.h").write_text(f"#define VALUE {value}\n")
    (link := tmp_path / "the-current-version").symlink_to("v1")
    project.cmake(f"{APP}target_include_directories(app {flavour} PRIVATE {link})")
    project.write({"main.c": "#include <value.h>\n" + PRINT})
    assert project.output() == "1"
    link.unlink(), link.symlink_to("v2")
    assert project.output() == "2"
    (tmp_path / "v2/value.h").write_text("#define VALUE 3\n")
    project.buildkit("path", "app", status=1)
    assert project.output() == "3"


def test_files_that_no_dependency_list_names_are_inputs(project):
    project.cmake(
        APP + "target_compile_options(app PRIVATE @${CMAKE_SOURCE_DIR}/flags "
        "-Wa,-I${CMAKE_SOURCE_DIR})\n"
        "target_link_options(app PRIVATE ${CMAKE_SOURCE_DIR}/symbols.ld -no-pie)"
    )
    project.write(
        {
            "flags": "-DFLAG=1",
            "data.bin": "a",
            "symbols.ld": "linked = 1;",
            "main.c": '#include <stdio.h>\nasm(".data\\nblob: .incbin \\"data.bin\\"\\n.text");\n'
            "extern char blob[], linked[];\n"
            'int main(void) { printf("%d %c %ld\\n", FLAG, blob[0], (long)linked); }\n',
        }
    )
    assert project.output() == "1 a 1"
    for name, old, new, expected in [
        ("flags", "1", "2", "2 a 1"),
        ("data.bin", "a", "b", "2 b 1"),
        ("symbols.ld", "1", "3", "2 b 3"),
    ]:
        project.edit(name, old, new)
        assert name in project.buildkit("path", "app", status=1).stderr
        assert project.output() == expected


def test_variables_that_the_compiler_reads_are_inputs_and_are_not_stored(project, tmp_path):
    project.cmake(APP)
    project.write({"main.c": "#include <value.h>\n" + PRINT})
    for value in (1, 2):
        (folder := tmp_path / f"v{value}").mkdir()
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        assert project.output(env={"CPATH": f"{folder}:/s3cret"}) == str(value)
    stored = [path for path in project.store.rglob("*") if path.is_file()]
    assert not any(f"{folder}:/s3cret".encode() in path.read_bytes() for path in stored)


def test_another_tool_behind_the_same_path_compiles_again(project, tmp_path):
    project.cmake(APP)
    project.write({"main.c": PRINT})
    (tools := tmp_path / "toolchain/bin").mkdir(parents=True)

    def install(name, text):
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)

    env = {"CC": tools / "gcc", "PATH": f"{tools}:{project.env['PATH']}"}
    for value, compiled in [(1, ["main.c"]), (2, ["main.c"]), (1, [])]:
        install("gcc", f'exec {GCC} -DVALUE=$(({value} + ${{offset:-0}})) "$@"')
        built = project.build(env=env)
        assert built["compiled"] == compiled
        assert value == 1 or f"{tools}/gcc changed" in built["stderr"]
        assert project.output(env=env) == str(value)
    assert project.output(env=env | {"offset": 5}) == "6"

    (tmp_path / "alias").symlink_to("toolchain")
    assert project.build(env=env | {"CC": tmp_path / "alias/bin/gcc"})["compiled"] == []
    install("as", f'exec {shutil.which("as")} "$@"')
    assert project.build(env=env)["compiled"] == ["main.c"]


def test_what_configure_reads_is_an_input(project):
    project.cmake(
        """
        file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
        file(READ number.txt number)
        find_path(FOUND marker.h PATHS ${CMAKE_SOURCE_DIR}/first ${CMAKE_SOURCE_DIR}/second)
        execute_process(COMMAND sh -c "echo $FROM_SHELL" OUTPUT_VARIABLE shell)
        string(STRIP "0${shell}" shell)
        add_executable(app ${sources})
        target_include_directories(app PRIVATE ${FOUND})
        target_compile_definitions(app PRIVATE "VALUE=${number}+0$ENV{FROM_CMAKE}+${shell}+MARKER")
        """
    )
    main = '#include "marker.h"\n' + PRINT
    project.write({"main.c": main, "number.txt": "10", "second/marker.h": "#define MARKER 100\n"})
    assert project.output() == "110"
    project.edit("number.txt", "10", "20")
    assert project.output() == "120"
    assert project.output(env={"FROM_CMAKE": 1}) == "121"
    assert project.output(env={"FROM_SHELL": 2}) == "122"
    project.write({"first/marker.h": "#define MARKER 200\n"})
    assert project.output() == "220"
    hello = "#include <stdio.h>\n__attribute__((constructor)) void f(void) { putchar('+'); }\n"
    project.write({"deep/er/new.c": hello})
    assert project.output() == "+220"
    (project.root / "deep/er/new.c").unlink()
    assert project.output() == "220"


def test_a_generated_file_does_not_outlive_its_rule(project):
    rule = 'file(WRITE ${CMAKE_BINARY_DIR}/value.h "#define VALUE 1")\n'
    project.cmake(rule + APP + "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})")
    project.write({"main.c": "#include <value.h>\n" + PRINT})
    assert project.output() == "1"
    (project.root / ".buildkit/release/value.h").write_text("#define VALUE 7")
    project.edit("main.c", "%d", "%i")
    assert project.output() == "1"
    project.edit("CMakeLists.txt", rule, "")
    assert "value.h" in project.buildkit("build", status=1).stderr


def test_a_generator_runs_again_for_inputs_that_it_never_declared(project):
    project.cmake(
        f"add_custom_command(OUTPUT value.h COMMAND {sys.executable} ${{CMAKE_SOURCE_DIR}}/gen.py "
        "> value.h)\nadd_executable(app main.c value.h)\n"
        "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})"
    )
    project.write(
        {
            "main.c": "#include <value.h>\n" + PRINT,
            "helper.py": "BASE = 10\n",
            "gen.py": "import os, helper\n"
            "print('#define VALUE', helper.BASE + int(os.environ.get('EXTRA', 0)))\n",
        }
    )
    assert project.output() == "10"
    project.edit("helper.py", "10", "20")
    assert "helper.py" in project.buildkit("path", "app", status=1).stderr
    assert project.output() == "20"
    assert project.output(env={"EXTRA": 1}) == "21"
    assert project.build(env={"EXTRA": "01"})["compiled"] == []


def test_a_binary_changed_after_its_link_gets_another_fingerprint(project):
    project.cmake(
        APP + "add_custom_command(TARGET app POST_BUILD COMMAND objcopy --add-section "
        ".extra=${CMAKE_SOURCE_DIR}/extra $<TARGET_FILE:app>)"
    )
    project.write({"main.c": "int main(void) {}\n", "extra": "first-extra"})
    first = project.build()
    project.edit("extra", "first", "other")
    second = project.build()
    assert b"other-extra" in Path(second["paths"]["app"]).read_bytes()
    inspected = project.json("inspect", second["paths"]["app"])
    assert inspected["fingerprint"] == second["fingerprints"]["app"] != first["fingerprints"]["app"]
    assert "link" not in project.build("--tree")["stderr"]


def test_a_replaced_prebuilt_library_is_linked_again(project):
    project.cmake(
        APP + "target_link_directories(app PRIVATE lib)\ntarget_link_libraries(app value)"
    )
    project.write({"main.c": "int value(void);\n#define VALUE value()\n" + PRINT})
    for value in (1, 2):
        project.write({"lib/value.c": f"int value(void) {{ return {value}; }}\n"})
        project.call("sh", "-c", "cd lib && gcc -c value.c && ar rc libvalue.a value.o")
        os.utime(project.root / "lib/libvalue.a", (0, 0))
        assert project.output() == str(value)


@pytest.mark.parametrize("step", ["*-c*/main.c", "*'-o app'*"], ids=["compile", "link"])
def test_an_edit_while_a_step_runs_is_not_stored_as_compiled(hello, tmp_path, step):
    # The step waits once gcc is done. Its pipes lie under /proc, so they are no input of its own.
    (reached, tell), (wait, release) = os.pipe(), os.pipe()
    pipes = f"/proc/{os.getpid()}/fd"
    (wrapper := tmp_path / "gcc").write_text(
        f'#!/bin/sh\n{GCC} "$@" || exit\n'
        f'case "$*" in {step}) echo > {pipes}/{tell}; read line < {pipes}/{wait};; esac\n'
    )
    wrapper.chmod(0o755)
    hello.env["CC"] = str(wrapper)
    process = hello.start("buildkit", "build", "--json")
    assert select.select([reached], [], [], 120)[0]
    hello.edit("b/value.h", "1", "2")
    os.write(release, b"\n" * 100)
    stdout, stderr = process.communicate()
    assert "during the build, b/value.h changed" in stderr
    assert hello.call(json.loads(stdout)["artifacts"][0]["path"]).stdout == "2\n"
    hello.edit("b/value.h", "2", "1")
    assert hello.output() == "1"
    for descriptor in (reached, tell, wait, release):
        os.close(descriptor)


@pytest.mark.parametrize("how", ["define", "text"])
def test_a_unit_that_names_its_folder_is_not_shared(project, how):
    project.write({"value.h": "#define VALUE 1\n", "main.c": "#include HEADER\n" + PRINT})
    if how == "define":
        project.cmake(APP + 'add_compile_definitions(HEADER="${CMAKE_SOURCE_DIR}/value.h")')
    else:
        project.cmake(APP)
        project.edit("main.c", "HEADER", f'"{project.root}/value.h"')
    assert project.output() == "1"
    clone = project.clone("clone")
    project.edit("value.h", "1", "2")
    assert clone.build()["compiled"] == ["main.c"]
    assert clone.output() == ("1" if how == "define" else "2")


def test_a_header_above_the_project_is_the_copys_own(tmp_path, project):
    project.cmake(APP)
    project.write({"main.c": '#include "../value.h"\n' + PRINT, "../value.h": "#define VALUE 1\n"})
    assert project.output() == "1"
    clone = project.clone("deeper/clone")
    clone.write({"../value.h": "#define VALUE 2\n"})
    assert clone.output() == "2"


def test_link_time_optimisation_keeps_the_stamps(hello):
    first = hello.build("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
    units = hello.json("inspect", first["paths"]["app"])["units"]
    assert [unit["source"] for unit in units] == ["main.c", "other.c"]
    hello.buildkit("verify", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
    hello.edit("b/value.h", "1", "2")
    assert hello.output("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON") == "2"


def test_a_precompiled_header_is_followed(hello):
    with (hello.root / "CMakeLists.txt").open("a") as listing:
        listing.write("target_precompile_headers(app PRIVATE b/outer.h)\n")
    assert hello.output() == "1"
    assert hello.build()["compiled"] == []
    hello.edit("b/value.h", "1", "2")
    hello.buildkit("path", "app", status=1)
    assert hello.output() == "2"


def test_native_is_not_shared_between_kinds_of_cpu(hello):
    hello.build("-DCMAKE_C_FLAGS=-march=native")
    on_another_cpu = (
        "import sys, buildkit.project.host as host, buildkit\n"
        "real = host.describe\n"
        "host.describe = lambda what, env: 'another' if what == 'cpu' else real(what, env)\n"
        "print(len(buildkit.build('.', defines={'CMAKE_C_FLAGS': sys.argv[1]}).compiled))"
    )
    hello.build("-DCMAKE_C_FLAGS=-O1")
    for flags, compiled in [("-march=native", "2\n"), ("-O1", "0\n")]:
        assert hello.call(sys.executable, "-c", on_another_cpu, flags).stdout == compiled


def test_verify_names_the_unit_and_section_that_read_the_clock(hello):
    assert hello.json("verify")["identical"]
    hello.write({"other.c": "const char* other(void) { return __TIMESTAMP__; }\n"})
    hello.build()
    os.utime(hello.root / "other.c", (0, 0))
    first = hello.json("verify", status=1)["differences"][0]
    assert first["unit"] == "other.c" and first["sections"][0].startswith(".rodata")
    assert hello.build("--tree")["compiled"] == []


def test_a_system_header_is_an_input_of_the_build_and_not_of_an_import(hello):
    hello.write({"../site-packages/value.h": "#define VALUE 2\n"})  # Packages count as the system.
    hello.edit("CMakeLists.txt", "PRIVATE a b", "SYSTEM PRIVATE ../site-packages b")
    assert hello.output() == "2"
    hello.edit("../site-packages/value.h", "2", "3")
    hello.buildkit("path", "app")
    assert hello.build()["compiled"] == ["main.c"]
    assert hello.output() == "3"


def test_an_older_build_of_a_unit_among_the_links_inputs_is_refused(hello):
    hello.write({"other.c": "static int other = 1;\n"})
    hello.launch("gcc", "-c", "other.c", "-o", "old.o")
    hello.edit("other.c", "1", "2")
    hello.edit("CMakeLists.txt", "other.c", "other.c old.o")
    assert "another build of other.c" in hello.buildkit("build", status=1).stderr
