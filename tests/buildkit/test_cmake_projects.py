"""Real CMake projects as they are: presets, tests, installs, plugins and nested builds."""

import json
import os
import shutil
from pathlib import Path

import pytest

PRINT = '#include <stdio.h>\nint main(void) { printf("%d\\n", VALUE); }\n'
LINKED = "int value(void);\n#define VALUE value()\n" + PRINT


def append(project, text):
    with (project.root / "CMakeLists.txt").open("a") as listing:
        listing.write(text + "\n")


def test_a_preset_is_followed_as_cmake_follows_it(project):
    project.cmake(
        """
        add_custom_command(OUTPUT more.h VERBATIM
          COMMAND sh -c "echo \\\\#define MORE $MORE > more.h")
        add_executable(app main.c more.h)
        target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
        target_compile_definitions(app PRIVATE "VALUE=0${N}+0$ENV{TENS}+MORE+0")
        enable_testing()
        add_test(NAME good COMMAND app)
        add_test(NAME bad COMMAND false)
        """
    )
    base = {"name": "release", "binaryDir": "out", "generator": "Unix Makefiles"}
    base |= {"cacheVariables": {"N": "2"}, "environment": {"TENS": "$penv{T}+30", "MORE": "400"}}
    own = {"name": "mine", "inherits": "release", "cacheVariables": {"N": "3"}}
    tests = {"name": "mine", "configurePreset": "mine", "filter": {"exclude": {"name": "bad"}}}
    user = {"version": 3, "configurePresets": [own], "testPresets": [tests]}
    project.write(
        {
            "main.c": '#include "more.h"\n' + PRINT,
            "CMakePresets.json": json.dumps({"version": 3, "configurePresets": [base]}),
            "CMakeUserPresets.json": json.dumps(user),
        }
    )
    assert project.output("--preset", "mine") == "433"
    assert "preset-mine: up to date" in project.build("--preset=mine")["stderr"]
    assert project.output("--preset", "mine", env={"T": 1}) == "434"
    assert project.json("test", "--preset", "mine")["tests"] == [
        {"name": "good", "state": "passed"}
    ]
    project.edit("CMakePresets.json", "400", "500")
    assert "build --preset mine" in project.buildkit("path", "app", status=1).stderr
    assert project.output("--preset", "mine", "-DN=4") == "534"
    assert not (project.root / "out/CMakeCache.txt").exists()
    assert "--preset release" in project.build()["stderr"]
    assert "did you mean mine?" in project.buildkit("build", "--preset", "min", status=2).stderr


def test_tests_and_installs_get_the_code_in_the_tree(project, tmp_path):
    project.cmake(
        """
        add_library(value SHARED value.c)
        add_executable(app main.c)
        target_link_libraries(app value)
        set_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
        install(TARGETS app value)
        enable_testing()
        add_test(NAME one COMMAND app)
        set_tests_properties(one PROPERTIES PASS_REGULAR_EXPRESSION 1)
        add_test(NAME always COMMAND true)
        """
    )
    project.write({"main.c": LINKED, "value.c": "int value(void) { return 2; }\n"})
    first = project.build()
    project.edit("value.c", "2", "1")
    project.buildkit("test")
    installed = project.json("install", "--prefix", tmp_path / "prefix")["installed"]
    assert sorted(map(os.path.basename, installed)) == ["app", "libvalue.so"]
    assert "behind" not in project.build()["stderr"]

    project.edit("value.c", "1", "2")
    check = f"import buildkit; buildkit.assert_fresh('{tmp_path}/prefix/bin/app', '.')"
    assert "value.c changed" in project.python(check, status=1).stderr
    assert "the work tree is behind" in project.build()["stderr"]
    failed = project.json("test", status=8)
    assert failed["build"] == first["build"] and failed["tests"][0]["state"] == "failed"
    project.buildkit("test", "--", "-R", "always")
    project.buildkit("install", "--prefix", "../prefix")
    assert project.call(tmp_path / "prefix/bin/app").stdout == "2\n"
    project.python(check)
    assert "cannot install" in project.buildkit("install", "--prefix", "main.c", status=1).stderr


def test_a_copy_outside_the_work_tree_follows_a_build_from_the_store(project, tmp_path):
    copy = "COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:app>"
    project.cmake(
        "add_executable(app main.c)\nadd_custom_command(TARGET app POST_BUILD "
        f"{copy} ${{CMAKE_SOURCE_DIR}}/pkg/app {copy} {tmp_path}/far)"
    )
    project.write({"pkg/__init__.py": ""})
    for value in (1, 2, 1):
        project.write({"main.c": PRINT.replace("VALUE", str(value))})
        project.build()
        assert {project.call(each).stdout for each in ("pkg/app", "../far")} == {f"{value}\n"}
    (tmp_path / "far").unlink()
    project.build()
    assert project.call("../far").stdout == "1\n"
    assert "up to date" in project.build()["stderr"] and len(project.json("log")["builds"]) == 2


def test_an_artifact_has_its_plugins_and_data(project):
    project.cmake(
        """
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
        add_library(value SHARED value.c)
        add_library(plug MODULE plug.c)
        target_link_libraries(plug value)
        set_target_properties(plug PROPERTIES LIBRARY_OUTPUT_DIRECTORY lib/plugins)
        add_executable(app main.c)
        add_executable(other other.c)
        target_link_libraries(app ${CMAKE_DL_LIBS})
        add_dependencies(app plug)
        configure_file(a.txt bin/data/a.txt COPYONLY)
        file(CREATE_LINK ${CMAKE_SOURCE_DIR}/assets ${CMAKE_BINARY_DIR}/bin/assets SYMBOLIC)
        add_custom_target(data ALL COMMAND cp ${CMAKE_SOURCE_DIR}/b.txt bin/manifest.json)
        """
    )
    main = """#include <dlfcn.h>
        #include <stdlib.h>
        int main(void) {
          int (*plug)(void) = dlsym(dlopen("../lib/plugins/libplug.so", RTLD_NOW), "plug");
          return system("cat data/a.txt manifest.json assets/c.txt") + plug();
        }"""
    project.write({"main.c": main, "other.c": "int main(void) {}", "value.c": "int value = 0;"})
    project.write({"plug.c": "extern int value; int plug(void) { return value; }"})
    project.write({"a.txt": "a", "b.txt": "b", "assets/c.txt": "c"})
    first = project.build()
    project.edit("b.txt", "b", "B")
    assert "b.txt changed" in project.buildkit("path", "app", status=1).stderr
    second = project.build()
    assert second["fingerprints"] == first["fingerprints"]
    shutil.rmtree(project.root / ".buildkit")
    apps = [Path(each["paths"]["app"]) for each in (first, second)]
    assert [project.call("env", "-C", app.parent, app).stdout for app in apps] == ["abc", "aBc"]
    assert not list(apps[1].parent.glob("other"))
    project.buildkit("gc", "--max-size", "0")
    assert [app.exists() for app in apps] == [False, True]
    (apps[1].parent / "data/a.txt").unlink()
    assert "damaged" in project.build()["stderr"] and (apps[1].parent / "data/a.txt").exists()


@pytest.mark.parametrize("top", ["BINARY", "SOURCE"])
def test_an_artifact_has_what_is_copied_beside_it_wherever_that_is(project, top):
    project.cmake(
        f"set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${{CMAKE_{top}_DIR}}/bin)"
        """
        add_executable(app main.c)
        add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_directory
          ${CMAKE_SOURCE_DIR}/assets $<TARGET_FILE_DIR:app>/assets)
        foreach(name k.cu run.in config.h)
          configure_file(${name} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} COPYONLY)
        endforeach()
        """
    )
    wanted = {"assets/k.h", "assets/.hidden", "k.cu", "run.in"}
    project.write({"main.c": "int main(void) {}", "config.h": "", **dict.fromkeys(wanted, "")})
    for added in ("assets/a", "assets/b"):
        project.write({added: ""}), wanted.add(added)
        folder = Path(project.build()["paths"]["app"]).parent
        files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
        assert files == {"app", *wanted}


def test_a_preset_for_several_build_types_builds_its_default(project):
    project.cmake(
        "add_executable(app main.c)\ninstall(TARGETS app)\n"
        "add_compile_definitions(VALUE=$<CONFIG:MinSizeRel>$<CONFIG:Debug>)"
    )
    plain = {"name": "a", "generator": "Ninja Multi-Config", "installDir": "${sourceDir}/there"}
    chosen = {"CMAKE_DEFAULT_BUILD_TYPE": "MinSizeRel"}
    presets = [plain, {"name": "b", "inherits": "a", "cacheVariables": chosen}]
    listing = json.dumps({"version": 3, "configurePresets": presets})
    project.write({"main.c": PRINT, "CMakePresets.json": listing})
    assert [project.output("--preset", name) for name in "ab"] == ["1", "10"]
    project.buildkit("install", "--preset", "b", "--", "--strip")
    assert project.buildkit("doctor", "there/bin/app").stdout.startswith("fresh")


def test_an_archiver_that_would_write_the_time_does_not(hello, tmp_path):
    dated = f'#!/bin/sh\nhow=$1; shift; exec {shutil.which("ar")} "U$how" "$@"\n'
    hello.write({"../my tools/ar": dated})
    append(hello, "add_library(other other.c)")
    hello.buildkit("verify", f"-DCMAKE_AR={tmp_path}/my tools/ar", "-DCMAKE_RANLIB=/bin/true")
    assert "1970" in hello.call("env", "TZ=UTC", "ar", "tv", ".buildkit/release/libother.a").stdout


def test_ctests_launchers_do_not_hide_the_compiler(hello):
    append(hello, "set(CTEST_USE_LAUNCHERS ON)\ninclude(CTestUseLaunchers)")
    app = hello.build()["paths"]["app"]
    assert "--launch" in (hello.root / ".buildkit/release/CMakeFiles/rules.ninja").read_text()
    assert len(hello.json("inspect", app)["units"]) == 2


VENDOR = {
    "vendor/Makefile": "libv.a: v.o\n\tar rcs libv.a v.o\n"
    "v.o: v.c\n\techo >> ../../compiles; gcc -c v.c\n",
    "vendor/CMakeLists.txt": "cmake_minimum_required(VERSION 3.1)\nproject(v C)\n"
    "add_library(v v.c)\ninstall(TARGETS v DESTINATION lib)\n",
    "vendor/v.h": "#define VALUE 1\n",
    "vendor/v.c": '#include "v.h"\nint value(void) { return VALUE; }\n',
    "main.c": LINKED,
}
USES_VENDOR = "add_executable(app main.c)\nadd_dependencies(app v)\ntarget_link_libraries(app {})"


def test_an_inner_make_is_fresh_and_runs_once(project, tmp_path):
    library = "${CMAKE_SOURCE_DIR}/vendor/libv.a"
    project.cmake(
        f"add_custom_target(v COMMAND make -C ${{CMAKE_SOURCE_DIR}}/vendor BYPRODUCTS {library})\n"
        + USES_VENDOR.format(library)
    )
    project.write(VENDOR)
    project.call("make", "-C", "vendor")  # What it leaves goes stale before we have seen it.
    source_date = (project.root / "vendor/v.c").stat().st_mtime_ns
    for value in (2, 3, 2):
        project.write({"vendor/v.h": f"#define VALUE {value}\n"})
        built = project.build()
        assert project.call(built["paths"]["app"]).stdout == f"{value}\n"
        assert "during the build" not in built["stderr"]
    append(project, "add_custom_target(unrelated)")
    project.build("--tree")
    assert (tmp_path / "compiles").read_text() == "\n" * 4
    assert (project.root / "vendor/v.c").stat().st_mtime_ns == source_date


def test_a_project_that_was_written_for_make_builds(project):
    project.cmake(
        """
        include(ExternalProject)
        ExternalProject_Add(v SOURCE_DIR ${CMAKE_SOURCE_DIR}/vendor BUILD_IN_SOURCE ON
          CONFIGURE_COMMAND "" BUILD_COMMAND $(MAKE) INSTALL_COMMAND "")
        add_custom_command(OUTPUT said COMMAND echo $(WORD) > said)
        add_custom_target(said ALL COMMAND cp said repeated DEPENDS ${CMAKE_BINARY_DIR}/said)
        """
        + USES_VENDOR.format("${CMAKE_SOURCE_DIR}/vendor/libv.a")
    )
    project.write(VENDOR)
    for value in ("1", "2"):
        project.write({"vendor/v.h": f"#define VALUE {value}\n"})
        assert project.output(env={"WORD": value}) == value
        assert (project.root / ".buildkit/release/repeated").read_text() == f"{value}\n"


def test_an_external_project_is_one_step(project):
    library = "${CMAKE_BINARY_DIR}/v-prefix/lib/libv.a"
    project.cmake(
        "include(ExternalProject)\nExternalProject_Add(v SOURCE_DIR ${CMAKE_SOURCE_DIR}/vendor "
        f"CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR> BUILD_BYPRODUCTS {library})\n"
        + USES_VENDOR.format(library)
    )
    project.write(VENDOR)
    assert project.build()["stderr"].count("Building C object") == 1
    append(project, "add_custom_target(unrelated)")
    assert "] run" not in project.build()["stderr"]
    project.edit("vendor/v.h", "1", "2")
    assert "vendor/v.h changed" in project.buildkit("path", "app", status=1).stderr
    assert project.build()["stderr"].count("Building C object") == 1
    assert project.output() == "2"


def test_an_old_project_builds_or_is_told_what_mends_it(hello):
    hello.edit("CMakeLists.txt", "3.20", "2.8")
    assert hello.output() == "1"
    append(hello, "cmake_policy(SET CMP0026 OLD)")
    done = hello.buildkit("build", status=None)
    assert done.returncode == 0 or "BUILDKIT_CMAKE" in done.stderr
    assert (
        "BUILDKIT_CMAKE" in hello.buildkit("build", status=2, env={"BUILDKIT_CMAKE": "no"}).stderr
    )


def test_cmakes_own_cuda_variables_are_taken(project, nvcc):
    project.cmake("add_library(k STATIC k.cu)", "CUDA")
    project.write({"k.cu": "#ifndef GIVEN\n#error\n#endif\n__global__ void k() {}\n"})
    assert project.build(env={"CUDACXX": f"{nvcc} -DGIVEN", "CUDAARCHS": "OFF"})["compiled"]
    assert "arch" not in (project.root / ".buildkit/release/compile_commands.json").read_text()


@pytest.mark.slow
def test_a_project_with_its_own_cuda_flags_links_the_shared_runtime(project, nvcc):
    project.cmake(
        """
        set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} -DOWN")
        enable_language(CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(app main.cpp)
        target_link_libraries(app CUDA::cudart)
        add_executable(kernel k.cu)
        """,
        "CXX",
    )
    main = "#include <cuda_runtime.h>\n#define VALUE !cudaGetErrorName(cudaSuccess)\n" + PRINT
    project.write({"main.cpp": main, "k.cu": "__global__ void k() {}\nint main() {}\n"})
    assert project.output() == "0"


@pytest.mark.parametrize("named", ["all", "all-major"])
def test_a_set_of_architectures_is_left_to_cmake(nvcc, named):
    from buildkit.project.toolchain import Toolchain

    toolchain = Toolchain({**os.environ, "CUDACXX": nvcc, "CUDAARCHS": named})
    assert toolchain.choose_archs([]) == ([named], "")
    toolchain.vet([named], "")


def test_modules_are_built_in_the_order_that_a_scan_finds(project):
    """With a stand-in for the scanner's rules, since CMake wants gcc 14 for its own."""
    rules = """
        set(CMAKE_CXX_SCANDEP_SOURCE
          "sh ${CMAKE_SOURCE_DIR}/scan <SOURCE> <OBJECT> > <DYNDEP_FILE>")
        set(CMAKE_CXX_MODULE_MAP_FORMAT gcc)
        set(CMAKE_CXX_MODULE_MAP_FLAG "-fmodules-ts -fmodule-mapper=<MODULE_MAP_FILE> -x c++")
        set(CMAKE_CXX_STANDARD 20)
        add_executable(app main.cpp)
        add_library(limits)
        target_sources(limits PUBLIC FILE_SET CXX_MODULES FILES outer.cppm inner.cppm)
        target_link_libraries(app limits)
    """
    project.cmake(rules, "CXX")
    project.edit("CMakeLists.txt", "3.20", "3.28")
    names = """sed -n "s/^$1 \\(.*\\);/{\\"logical-name\\": \\"\\1\\"}/p" "$2\""""
    scan = f"""names() {{ {names}; }}
        echo '{{"version": 0, "revision": 0, "rules": [{{"primary-output": "'$2'", "provides": ['
        names "export module" "$1"; echo '], "requires": ['; names import "$1"; echo ']}}]}}'
    """
    outer = "export module outer;\nimport inner;\nexport int value() { return limit(); }\n"
    main = 'import outer;\nextern "C" int printf(const char*, ...);\n'
    main += 'int main() { printf("%d", value()); }\n'
    limit = "export constexpr int limit() { return %d; }"
    project.write({"scan": scan, "outer.cppm": outer, "main.cpp": main})
    for value in (1, 2, 1):
        project.write({"inner.cppm": f"export module inner;\n{limit % value}"})
        assert project.output("--tree") == str(value)


def test_destdir_stages_the_install_and_not_a_nested_build(project):
    head = "cmake_minimum_required(VERSION 3.20)\nproject(inner NONE)\n"
    project.write({"inner/CMakeLists.txt": head + "install(FILES data DESTINATION .)\n"})
    project.write({"inner/data": "1"})
    project.cmake(
        "include(ExternalProject)\nExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner\n"
        "  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_BINARY_DIR}/made)\n"
        "install(FILES ${CMAKE_BINARY_DIR}/made/data DESTINATION share)",
        languages="NONE",
    )
    staged = project.root.parent / "staged"
    done = project.json("install", "--prefix", "/opt/demo", env={"DESTDIR": staged})
    assert done["installed"] == [str(path) for path in staged.rglob("data")]
    assert (staged / "opt/demo/share/data").read_text() == "1"
