"""A configure pays for no probe and no download twice, yet gives what one from nothing does."""

import functools
import hashlib
import http.server
import os
import random
import re
import shutil
import subprocess
import tarfile
import threading

import pytest

from buildkit.drivers.cmake.comments import commands_digest
from buildkit.project.toolchain import packaged_program

PRINT = '#include <stdio.h>\nint main(void) { printf("%d\\n", VALUE); }\n'
GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-C", "../dep")


def test_a_probe_runs_again_only_if_its_answer_could_differ(project, tmp_path):
    calls = tmp_path / "calls"
    gcc = f'#!/bin/sh\necho "$*" >> /proc/self/root{calls}\nexec {shutil.which("gcc")} "$@"\n'
    project.write({"../bin/gcc": gcc, "main.c": PRINT, "inc/.keep": ""})
    project.env["CC"] = str(tmp_path / "bin/gcc")
    project.cmake(
        """
        include(CheckIncludeFile)
        include(CheckCSourceCompiles)
        set(CMAKE_REQUIRED_INCLUDES ${CMAKE_SOURCE_DIR}/inc)
        check_include_file(mine.h MINE)
        check_c_source_compiles("int main(void) { return oops; }" FINE)
        add_executable(app main.c)
        target_compile_definitions(app PRIVATE "VALUE=0${MINE}+10*0${FINE}")
        """
    )
    assert project.output() == "0"
    calls.write_text("")
    project.edit("CMakeLists.txt", "add_exec", "set(UNUSED 1)\nadd_exec")
    edited = project.build()["stderr"]
    assert "CMake runs again" in edited and "reuse" not in edited.replace("reused 0", "")
    assert project.clone("second clone").output() == "0"
    assert calls.read_text() == ""

    project.write({"inc/mine.h": ""})
    assert project.output() == "1"
    project.edit("CMakeLists.txt", "oops", "0")
    assert project.output() == "11"
    assert "CompilerId" not in calls.read_text() and "CompilerABI" not in calls.read_text()
    assert project.json("stats")["probe_hits"] > 0


def test_a_trial_program_that_names_its_folder_is_not_shared(project):
    project.cmake(
        """
        try_run(VALUE built ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/try.c
          COMPILE_DEFINITIONS -DFILE_NAME="${CMAKE_SOURCE_DIR}/digit")
        add_executable(app main.c)
        target_compile_definitions(app PRIVATE VALUE=${VALUE})
        """
    )
    trial = '#include <stdio.h>\nint main(void) { return fgetc(fopen(FILE_NAME, "r")) - 48; }\n'
    project.write({"main.c": PRINT, "try.c": trial, "digit": "1"})
    assert project.output() == "1"
    clone = project.clone("clone")
    clone.write({"digit": "2"})
    assert clone.output() == "2"


def test_outputs_outlast_a_configure_that_fails(hello):
    hello.build()
    hello.edit("CMakeLists.txt", "add_executable", "add_exe")
    hello.buildkit("build", status=1)
    hello.edit("CMakeLists.txt", "add_exe", "set(A 1)\nadd_executable")
    assert "[1/" not in hello.build()["stderr"]
    assert hello.call(".buildkit/release/app").stdout == "1\n"


@pytest.fixture
def origin(project, tmp_path):
    """How to declare a dependency, by kind, and a function that puts it out of reach."""
    project.write({"../dep/dep.h": "#define VALUE 1\n"})
    project.write({"main.c": '#include "dep.h"\n' + PRINT})
    with tarfile.open(archive := tmp_path / "dep.tar.gz", "w:gz") as packed:
        packed.add(tmp_path / "dep", "dep-1.0")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["tag", "v1"]):
        project.call(*GIT, *words)
    commit = project.call(*GIT, "rev-parse", "HEAD").stdout.strip()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    project.env["no_proxy"] = "127.0.0.1"
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    url = f"http://127.0.0.1:{server.server_port}/dep.tar.gz"
    declared = {
        "commit": f"GIT_REPOSITORY file://{tmp_path}/dep GIT_TAG {commit}",
        "tag": f"GIT_REPOSITORY file://{tmp_path}/dep GIT_TAG v1",
        "url": f"URL {url} URL_HASH SHA256={digest}",
        "file": f"URL file://{archive} URL_HASH SHA256={digest}",
        "download": f"{url} ${{CMAKE_BINARY_DIR}}/got/dep.tar.gz EXPECTED_HASH SHA256={digest}",
    }
    yield declared, lambda: (archive.unlink(), shutil.rmtree(tmp_path / "dep"))
    server.shutdown(), server.server_close()


FETCH = """include(FetchContent)
FetchContent_Declare(dep {} PATCH_COMMAND sed -i s/1/10/ dep.h)
FetchContent_MakeAvailable(dep)
add_executable(app main.c)
target_include_directories(app PRIVATE ${{dep_SOURCE_DIR}})
"""
EXTERNAL = """include(ExternalProject)
ExternalProject_Add(dep {} PATCH_COMMAND sed -i s/1/10/ dep.h
  CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")
add_executable(app main.c)
add_dependencies(app dep)
target_include_directories(app PRIVATE ${{CMAKE_BINARY_DIR}}/dep-prefix/src/dep)
"""


@pytest.mark.parametrize(
    ("rules", "kind", "minimum"),
    [
        pytest.param(FETCH, "commit", "3.20", id="fetch-commit"),
        pytest.param(FETCH, "url", "3.20...3.31", id="fetch-url-in-process"),
        pytest.param(FETCH, "file", "3.20", id="fetch-file"),
        pytest.param(EXTERNAL, "commit", "3.20", id="external-commit"),
        pytest.param(EXTERNAL, "url", "3.20", id="external-url"),
    ],
)
def test_a_pinned_download_works_offline_and_is_patched_once(project, origin, rules, kind, minimum):
    declared, cut_off = origin
    project.cmake(rules.format(declared[kind]))
    project.edit("CMakeLists.txt", "3.20", minimum)
    assert project.output() == "10"
    cut_off()
    project.edit("CMakeLists.txt", "s/1/10/", "s/1/12/")
    assert project.output() == "12"
    assert "[1/" not in project.build("--tree")["stderr"]
    assert project.clone("clone").output("--profile", "debug") == "12"


def test_a_download_that_is_not_pinned_lasts_as_long_as_its_work_tree(project, origin):
    project.cmake(FETCH.format(origin[0]["tag"]))
    assert project.output() == "10"
    project.write({"../dep/dep.h": "#define VALUE 2\n"})
    project.call(*GIT, "commit", "-qam", "second"), project.call(*GIT, "tag", "-f", "v1")
    assert project.clone("clone").output() == "2"
    origin[1]()
    project.edit("CMakeLists.txt", "s/1/10/", "s/1/12/")
    assert project.output() == "12"


def test_a_file_downloaded_by_its_hash_works_offline(project, origin):
    unpack = "file(ARCHIVE_EXTRACT INPUT ${CMAKE_BINARY_DIR}/got/dep.tar.gz)"
    project.cmake(
        f"file(DOWNLOAD {origin[0]['download']})\n{unpack}\nadd_executable(app main.c)\n"
        "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR}/dep-1.0)"
    )
    assert project.output() == "1"
    origin[1]()
    assert project.clone("clone").output() == "1"


def test_a_comment_needs_no_configure_unless_it_could_matter(project):
    rules = "add_executable(app main.c)\nadd_compile_definitions(VALUE={})\nadd_subdirectory(sub)"
    project.write({"main.c": PRINT, "sub/CMakeLists.txt": ""})

    def after_a_comment():
        project.edit("CMakeLists.txt", "project(", "# A comment.\nproject(")
        project.write({"sub/CMakeLists.txt": f"  # {os.urandom(4).hex()}"})
        built = project.build()
        return project.call(built["paths"]["app"]).stdout, "CMake runs again" in built["stderr"]

    project.cmake(rules.format(1))
    project.build()
    assert after_a_comment() == ("1\n", False)
    assert project.buildkit("doctor", project.json("path", "app")["path"]).stdout[:5] == "fresh"
    project.cmake(rules.format("${CMAKE_CURRENT_LIST_LINE}"))
    assert project.output() == "4" and after_a_comment() == ("5\n", True)
    project.cmake("file(STRINGS CMakeLists.txt a)\nlist(LENGTH a n)\n" + rules.format("${n}"))
    assert project.output() == "7" and after_a_comment() == ("8\n", True)


@pytest.mark.parametrize("commands", [0, pytest.param(70, marks=pytest.mark.slow)])
def test_after_a_comment_the_record_is_whole_and_other_readers_still_run(hello, commands):
    many = "".join(f"add_custom_target(t{n} ALL COMMAND true)\n" for n in range(commands))
    hello.edit("CMakeLists.txt", "add_exec", many + "add_library(other other.c)\nadd_exec")
    first = hello.build()
    hello.edit("CMakeLists.txt", "add_exec", "# One.\nadd_exec")
    second = hello.build()
    assert second["build"] != first["build"] and not second["tree_is_behind"]
    assert "+# One." in hello.buildkit("diff", first["build"], second["build"]).stdout
    hello.buildkit("gc", "--max-size", "0")
    hello.edit("b/value.h", "1", "2")
    hello.buildkit("path", "other")
    assert "CMake runs again" not in hello.build()["stderr"]

    copy = "add_custom_target(copy ALL COMMAND cp ${CMAKE_SOURCE_DIR}/CMakeLists.txt copied)\n"
    hello.edit("CMakeLists.txt", "# One.", copy + "# One.")
    hello.build()
    hello.edit("CMakeLists.txt", "One.", "Two.")
    hello.build()
    assert "Two." in (hello.root / ".buildkit/release/copied").read_text()


def test_texts_with_one_digest_of_commands_run_alike(tmp_path):
    chance, said = random.Random(1), {}
    pieces = ["a", " ", "\n", "#", "# b\n", '"', "\\", "[[", "]]", "[=[", "]=]", "$(c)", "(", ")"]
    script = ["function(show)", '  message("${ARGC} ${ARGV}")', "endfunction()"]
    for _ in range(20_000):
        text = "".join(chance.choices(pieces, k=chance.randrange(7)))
        said.setdefault(commands_digest(f"show({text}\n)".encode(), False), set()).add(text)
    alike = [sorted(texts) for texts in said.values() if len(texts) > 1]
    assert len(alike) > 100

    def run(text):
        (tmp_path / "a.cmake").write_text("\n".join([*script, f"show({text}\n)\n"]))
        command = [packaged_program("cmake", os.environ), "-Wno-dev", "-P", tmp_path / "a.cmake"]
        done = subprocess.run(command, capture_output=True)
        return done.returncode or re.sub(rb"(?s)CMake Warning.*\n\n", b"", done.stderr)

    for texts in chance.sample(alike, 40):
        assert run(texts[0]) == run(texts[-1]), texts
