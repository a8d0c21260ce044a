"""Changes that no stamp lists. After each, doctor must not say "fresh", and `run` must act."""

import os
import shutil
import sys

import pytest

MAIN = (
    "#include <stdio.h>\nint extra;\n#ifndef VALUE\n#define VALUE 1\n#endif\n"
    'int main(void) { printf("%d", VALUE + extra); }\n'
)
# Linking it in changes what the program prints.
EXTRA = "extern int extra;\n__attribute__((constructor)) static void add(void) { extra = 10; }\n"


def states(project, *paths):
    return {each["state"] for each in project.json("doctor", *paths, status=None)["libraries"]}


def said(project, *paths):
    return project.buildkit("doctor", *paths, status=None).stdout


def run(project, *words):
    programs = project.buildkit("run", "--", *words).stderr.splitlines()[-1]
    assert programs.startswith("fresh"), programs


@pytest.fixture
def app(project):
    project.write({"src/main.c": MAIN})
    project.env["PATH"] = os.path.dirname(sys.executable) + ":" + project.env["PATH"]
    return project


@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.slow)]
)
def test_what_cmake_globs_reads_and_probes(app, generator):
    app.write({"number": "1"})
    app.cmake(
        "file(GLOB sources src/*.c)\nadd_executable(app ${sources})\nfile(STRINGS number value)\n"
        'if(EXISTS "${CMAKE_SOURCE_DIR}/local")\n  set(value 5)\nendif()\n'
        "target_compile_definitions(app PRIVATE VALUE=${value})"
    )
    app.call("cmake", "-B", "build", "-G", generator)
    run(app, "cmake", "--build", "build")
    app.write({"src/notes.txt": "", "README": ""})
    app.call("touch", "CMakeLists.txt", "number")
    assert states(app) == {"fresh"}
    changes = [("src/extra.c", EXTRA, "11"), ("number", "2", "12"), ("local", "", "15")]
    for name, text, printed in changes:
        copy = shutil.copy(app.root / "build/app", app.root.parent)
        app.write({name: text})
        assert "stale   build/app" in (report := said(app)) and name in report
        assert states(app, copy) == {"stale"}
        run(app, "cmake", "--build", "build")
        assert app.call("build/app").stdout == printed
    (app.root / "src/extra.c").unlink()
    run(app, "cmake", "--build", "build")
    assert app.call("build/app").stdout == "5"


@pytest.mark.slow
def test_a_glob_for_anything_settles_in_a_build_among_the_sources(app):
    app.cmake("file(GLOB all *)\nfile(GLOB_RECURSE below *)\nadd_executable(app src/main.c)")
    app.call("cmake", ".")
    run(app, "make")
    app.edit("CMakeLists.txt", "below", "under")
    assert "0 compiled" in app.buildkit("run", "--", "make").stderr
    assert "0 compiled, 0 from" in app.buildkit("run", "--", "make").stderr
    assert states(app) == {"fresh"}


def test_a_glob_under_the_launcher_alone(app):
    app.write({"src/part.c": "int part;\n"})
    app.cmake(
        "function(library folder)\n  file(GLOB_RECURSE found ${folder}/p*.c)\n"
        "  add_library(part ${found})\nendfunction()\nlibrary(src)\n"
        "add_executable(app src/main.c)\ntarget_link_libraries(app part)"
    )
    include = app.buildkit("where", "cmake").stdout.strip()
    app.call("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PROJECT_INCLUDE={include}")
    app.call("ninja", "-C", "build")
    assert "fresh   build/app" in said(app)
    app.write({"src/deep/plus.c": EXTRA})
    assert "stale   build/app" in said(app) and "src/" in said(app)
    app.call("sh", "-c", "rm build/app; ninja -C build")  # A new link, from the old rules.
    assert "unknown build/app" in said(app)
    app.call("sh", "-c", "cmake build; ninja -C build")
    assert "fresh   build/app" in said(app)
    app.call("cmake", "build", "-DCMAKE_C_FLAGS=-DVALUE=2")
    assert "fresh" not in states(app)


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_what_the_launcher_alone_can_and_cannot_vouch_for(app, generator):
    app.write({"number": "1", "value.h.in": "#define VALUE @value@\n"})
    app.cmake(
        "file(STRINGS number value)\nconfigure_file(value.h.in value.h)\n"
        "add_executable(app src/main.c)\n"
        "target_compile_options(app PRIVATE -include ${CMAKE_BINARY_DIR}/value.h)"
    )
    include = app.buildkit("where", "cmake").stdout.strip()
    app.call("cmake", "-B", "build", "-G", generator, f"-DCMAKE_PROJECT_INCLUDE={include}")
    app.call("cmake", "--build", "build")
    assert states(app) == {"fresh"}
    app.edit("number", "1", "2")
    assert states(app) == {"stale"} and "number changed" in said(app)
    after = "add_custom_command(TARGET app POST_BUILD COMMAND cat ${CMAKE_SOURCE_DIR}/number)\n"
    app.write({"CMakeLists.txt": (app.root / "CMakeLists.txt").read_text() + after})
    app.call("cmake", "--build", "build")
    assert (app.call("build/app").stdout, states(app)) == ("2", {"unknown"})


def test_system_headers_are_compared_with_no_store(app, tmp_path):
    folder = tmp_path / "site-packages"  # Installed packages count as the system.
    app.write({"../site-packages/value.h": "#define VALUE 1\n"})
    app.launch("cc", "-I", folder, "-include", "value.h", "src/main.c", "-o", "app")
    shutil.rmtree(app.store)
    assert states(app) == {"fresh"}
    app.edit("../site-packages/value.h", "1", "2")
    assert states(app) == {"stale"} and "system files under" in said(app)
    (folder / "value.h").unlink()
    assert states(app) == {"unknown"} and "value.h" in said(app)
    folder.rmdir()  # As pip's build environment goes.
    assert states(app) == {"fresh"}
    program = app.root / "app"  # As an earlier buildkit stamped it.
    program.write_bytes(program.read_bytes().replace(b'"system_files"', b'"other_fields"'))
    assert states(app) == {"unknown"} and "do not name the system files" in said(app)


def test_a_system_header_that_now_comes_first(app):
    app.write({"../site-packages/b/value.h": "#define VALUE 1\n", "../site-packages/a/.keep": ""})
    flags = " ".join(f"-I{app.root.parent}/site-packages/{name}" for name in "ab")
    app.write({"Makefile": f"app:\n\tcc {flags} -include value.h src/main.c -o app\n"})
    run(app, "make")
    app.write({"../site-packages/a/value.h": "#define VALUE 2\n"})
    assert states(app) == {"stale"} and "a/value.h was added" in said(app)


def test_a_build_that_this_store_has_no_record_of(hello):
    built = hello.build()["paths"]["app"]
    other = hello.clone("other", hello.root.parent / "empty store")
    other.edit("CMakeLists.txt", "PRIVATE a b", "PRIVATE b a")
    assert "fresh" not in states(other, shutil.copy(built, other.root))


def test_a_makefile_that_finds_its_own_sources(app):
    rules = "app: $(shell find src -name '*.c')\n\tcc $^ -o $@\n"
    app.write({"Makefile": rules, "tools/unused.c": ""})
    run(app, "make")
    assert states(app) == {"fresh"}
    app.write({"src/extra.c": EXTRA})
    os.utime(app.root / "src/extra.c", (1, 1))
    assert states(app) == {"stale"} and "src/extra.c" in said(app)
    run(app, "make")
    assert app.call("./app").stdout == "11"


def test_a_makefile_edit_with_no_store_and_under_a_copy(app):
    rules = "app: main.o\n\tcc $^ -o $@\nmain.o: src/main.c\n\tcc -c $< -DVALUE=1\n"
    app.write({"Makefile": rules})
    run(app, "make")
    no_store = app.clone("no store", app.root.parent / "empty store")
    assert states(no_store) == {"unknown"}
    no_store.edit("Makefile", "VALUE=1", "VALUE=2")
    assert "fresh" not in states(no_store)
    assert "fresh" not in states(no_store, shutil.copy(app.root / "app", no_store.root / "copy"))
    app.edit("Makefile", "VALUE=1", "VALUE=2")
    assert "fresh" not in states(app, shutil.copy(app.root / "app", app.root.parent))


def test_a_script_that_sets_the_flags(app):
    app.write({"make.sh": "cc -DVALUE=1 src/main.c -o app\n"})
    run(app, "sh", "make.sh")
    app.edit("make.sh", "VALUE=1", "VALUE=2")
    assert states(app) == {"stale"} and "make.sh" in said(app)
    run(app, "sh", "make.sh")
    assert app.call("./app").stdout == "2"


def test_a_generated_source_whose_input_has_an_old_date(app):
    rules = "app: value.h\n\tcc -include value.h src/main.c -o app\n"
    rules += "value.h: number\n\techo '#define VALUE' `cat number` > $@\n"
    app.write({"Makefile": rules, "number": "1"})
    run(app, "make")
    app.edit("number", "1", "2")
    assert "fresh" not in states(app)
    run(app, "make")
    assert app.call("./app").stdout == "2"


def test_why_and_the_hook_see_what_doctor_sees(app):
    app.write({"../site-packages/value.h": "#define VALUE 1\n", ".gitignore": "app\n"})
    header = app.root.parent / "site-packages/value.h"
    app.write({"Makefile": f"app:\n\tcc -O1 -include {header} src/main.c -o app\n"})
    app.call("sh", "-c", "git init -q; git add .")
    run(app, "make")
    assert app.json("why")["steps"] == []
    app.buildkit("hook", "run")
    app.edit(header, "1", "2")
    assert "value.h" in app.buildkit("why").stdout
    app.edit(header, "2", "1")
    app.edit("Makefile", "-O1", "-O2")
    assert "Makefile changed" in app.buildkit("why").stdout
    assert "is an input" in app.buildkit("why", "Makefile").stdout
    app.call("git", "add", ".")
    assert "Makefile is staged" in app.buildkit("hook", "run", status=1).stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_build_script_that_lists_a_folder_and_reads_a_file(app):
    script = """
    fn main() {
        println!("cargo:rerun-if-changed=c/value.c");
        let flags = std::fs::read_to_string("flags.txt").unwrap();
        let line = "cd $OUT_DIR; for f in $OLDPWD/c/*.c; do cc $0 -c $f; done; ar rcs libv.a *.o";
        std::process::Command::new("sh").args(["-ec", line, &flags]).status().unwrap();
        println!("cargo:rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
        println!("cargo:rustc-link-lib=static:+whole-archive=v");
    }"""
    app.env.pop("CARGO_TARGET_DIR", None)
    app.write(
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
            "build.rs": script,
            "c/value.c": "int extra;\nint value(void) { return VALUE + extra; }\n",
            "flags.txt": "-DVALUE=1",
            "src/main.rs": 'extern "C" { fn value() -> i32; }\n'
            'fn main() { print!("{}", unsafe { value() }); }\n',
        }
    )
    run(app, "cargo", "build", "-q")
    app.write({"c/extra.c": EXTRA})
    assert states(app) == {"stale"} and "c/extra.c" in said(app)
    run(app, "cargo", "build", "-q")
    assert app.call("target/debug/app").stdout == "11"
    app.write({".cargo/config.toml": '[env]\nCFLAGS = "-O1"\n'})
    assert "fresh" not in states(app, "target/debug/app")
    run(app, "cargo", "build", "-q")
    app.edit("flags.txt", "1", "2")
    assert "fresh" not in states(app, "target/debug/app")
    run(app, "cargo", "build", "-q")
    assert app.call("target/debug/app").stdout == "12"


def test_files_that_an_unreadable_rule_takes_its_flags_from(app):
    rules = "-include local.mk\napp: src/main.c\n\tcc -DVALUE=$(shell cat number)$(MORE) $< -o $@\n"
    app.write({"Makefile": rules, "number": "1"})
    run(app, "make")
    for name, text, printed in [("number", "2", "2"), ("local.mk", "MORE = 3\n", "23")]:
        app.write({name: text})
        assert "stale   app" in (report := said(app)) and name in report
        run(app, "make")
        assert app.call("./app").stdout == printed


def test_an_object_that_has_left_an_archives_rule(app):
    rules = "app: lib.a\n\tcc src/main.c -Wl,--whole-archive $< -Wl,--no-whole-archive -o $@\n"
    rules += "lib.a: a.o extra.o\n\tar rcs $@ $^\n%.o: %.c\n\tcc -c $<\n"
    app.write({"Makefile": rules, "a.c": "int a;\n", "extra.c": EXTRA})
    run(app, "make")
    app.edit("Makefile", "a.o extra.o", "a.o")
    assert states(app) == {"stale"} and "Makefile changed" in said(app)
    run(app, "make")
    assert app.call("./app").stdout == "1"
