"""The build command, from a user's side: results, settings, errors and progress."""

import contextlib
import json
import os
import pty
import shutil
from pathlib import Path

import pytest

LIBRARIES = """
add_subdirectory(lib)
add_executable(app main.c)
target_link_libraries(app outer fixed)
"""


@pytest.fixture
def with_libraries(project):
    project.cmake(LIBRARIES)
    project.write(
        {
            "lib/CMakeLists.txt": "add_library(inner SHARED inner.c)\n"
            "set_target_properties(inner PROPERTIES VERSION 1.2 SOVERSION 1)\n"
            "add_library(outer SHARED outer.c)\ntarget_link_libraries(outer PRIVATE inner)\n"
            "add_library(fixed STATIC used.c unused.c)\n",
            "lib/inner.c": "int inner(void) { return 1; }\n",
            "lib/outer.c": "int inner(void);\nint outer(void) { return inner(); }\n",
            "lib/used.c": "int used(void) { return 10; }\n",
            "lib/unused.c": "int unused(void) { return 0; }\n",
            "main.c": "#include <stdio.h>\nint outer(void), used(void);\n"
            'int main(void) { printf("%d\\n", outer() + used()); }\n',
        }
    )
    return project


def test_an_artifact_is_a_read_only_folder_named_by_its_fingerprint(hello):
    built = hello.build()
    assert built["compiled"] == ["main.c", "other.c"]
    path, fingerprint = Path(built["paths"]["app"]), built["fingerprints"]["app"]
    assert path.parent.name == fingerprint
    assert not any(each.stat().st_mode & 0o222 for each in path.parent.iterdir())
    assert json.loads((path.parent / "manifest.json").read_text())["version"] == 1

    inspected = hello.json("inspect", path)
    assert inspected["fingerprint"] == fingerprint
    assert {unit["source"]: unit["inputs"] for unit in inspected["units"]} == {
        "main.c": ["b/outer.h", "b/value.h", "main.c"],
        "other.c": ["other.c"],
    }
    assert hello.buildkit("path", "app").stdout == f"{path}\n"
    assert (hello.root / ".buildkit/.gitignore").read_text() == "*\n"
    commands = json.loads((hello.root / ".buildkit/release/compile_commands.json").read_text())
    assert len(commands) == 2


def test_known_inputs_need_no_work_tree_and_no_click(hello):
    first = hello.build(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "buildkit.compile" in first["stderr"] and "click" not in first["stderr"]
    shutil.rmtree(hello.root / ".buildkit")
    again = hello.build(env={"PYTHONPROFILEIMPORTTIME": "1", "UNRELATED": "1"})
    assert (again["artifacts"], again["compiled"]) == (first["artifacts"], [])
    assert "buildkit.store" in again["stderr"] and "buildkit.compile" not in again["stderr"]
    assert not (hello.root / ".buildkit").exists()

    assert hello.build("--tree")["compiled"] == []
    assert hello.call(".buildkit/release/app").stdout == "1\n"


def test_another_release_of_buildkit_configures_again_and_compiles_nothing(hello):
    hello.build()
    upgraded = (
        "import buildkit, sys; buildkit.__version__ = '99'; sys.argv[1:] = ['build', '--json']"
    )
    done = hello.python(f"{upgraded}\nfrom buildkit.__main__ import main; main()")
    assert "CMake runs again: buildkit is another release" in done.stderr
    assert json.loads(done.stdout)["compiled"] == []


def test_an_artifact_keeps_the_libraries_that_it_was_linked_with(with_libraries):
    project = with_libraries
    first = project.build("app")
    assert list(first["paths"]) == ["app"]
    project.edit("lib/inner.c", "return 1", "return 2")
    second = project.build("app")
    assert second["compiled"] == ["lib/inner.c"]
    assert second["fingerprints"] != first["fingerprints"]
    shutil.rmtree(project.root / ".buildkit")
    assert [project.call(each["paths"]["app"]).stdout for each in (first, second)] == [
        "11\n",
        "12\n",
    ]

    units = project.json("inspect", second["paths"]["app"])["units"]
    assert [unit["source"] for unit in units] == ["lib/used.c", "main.c"]
    project.edit("main.c", "%d", "%i")
    assert "main.c changed" in project.buildkit("path", "app", status=1).stderr
    archive = project.json("path", "fixed")
    assert project.json("inspect", archive["path"])["fingerprint"] == archive["fingerprint"]


def test_a_second_clone_has_the_same_fingerprints_and_compiles_nothing(with_libraries):
    first = with_libraries.build("--profile", "debug")
    shared = with_libraries.clone("an other é").build("--profile", "debug")
    assert (shared["fingerprints"], shared["compiled"]) == (first["fingerprints"], [])

    alone = with_libraries.clone("alone", with_libraries.store.with_name("a store: é"))
    alone = alone.build("--profile", "debug")
    assert len(alone["compiled"]) == 5
    for target, path in first["paths"].items():
        assert Path(alone["paths"][target]).read_bytes() == Path(path).read_bytes()


def test_profiles_and_defines_come_from_settings_however_they_were_saved(project):
    project.write({"src/main.c": '#include <stdio.h>\nint main(void) { printf("%d\\n", N); }\n'})
    project.cmake(
        "set(N 1 CACHE STRING n)\nadd_compile_definitions(N=${N})\nadd_executable(app main.c)"
    )
    (project.root / "CMakeLists.txt").rename(project.root / "src/CMakeLists.txt")
    settings = '[tool.buildkit]\nsource = "src"\n[tool.buildkit.profiles.fast]\ndefines.N = 2\n'
    (project.root / "pyproject.toml").write_text(settings, encoding="utf-16", newline="\r\n")
    assert project.output("--profile", "fast") == "2"
    assert project.output("--profile=fast", "-DN=3") == "3"
    assert project.output() == "1"

    (project.root / "pyproject.toml").write_text(
        settings.replace('"src"', '"src"\ndefines.N = 4'), encoding="utf-8-sig"
    )
    assert "settings changed" in project.buildkit("path", "app", status=1).stderr


@pytest.mark.parametrize(
    ("settings", "arguments", "said"),
    [
        ("tragets = []", [], "did you mean targets?"),
        ("source = 3", [], "make it a string"),
        ("source = ", [], "not valid TOML"),
        ('source = "nowhere"', [], "not a CMake project"),
        ('[profiles."../up"]', [], "letters, digits"),
        ("", ["--profile", "degub"], "did you mean debug?"),
        ("", ["--arch", "ampere"], "not a GPU architecture"),
        ("", ["-D", "N"], "NAME=VALUE"),
        ("", ["ap"], "did you mean app?"),
    ],
)
def test_bad_usage_gets_a_cause_and_a_fix(hello, settings, arguments, said):
    hello.write({"buildkit.toml": settings})
    stderr = hello.buildkit("build", *arguments, status=2).stderr
    assert said in stderr and "cause:" in stderr and "fix:" in stderr


def test_a_failed_build_says_why_and_warnings_are_shown_again(hello):
    hello.write({"other.c": "#warning mind the gap\nint other(void) { return missing; }\n"})
    stderr = hello.buildkit("build", status=1).stderr
    assert "missing" in "".join(stderr.splitlines()[-10:])
    assert "missing" in (hello.root / ".buildkit/release/.buildkit-state/build.log").read_text()
    hello.buildkit("path", "app", status=1)

    hello.edit("other.c", "missing", "0")
    assert hello.build()["compiled"] in (["other.c"], ["main.c", "other.c"])
    assert "mind the gap" in hello.build()["stderr"]
    clone = hello.clone("clone").build()
    assert "mind the gap" in clone["stderr"] and str(hello.root) not in clone["stderr"]


def test_a_terminal_gets_one_live_line(hello):
    ours, theirs = pty.openpty()
    process = hello.start("buildkit", "build", stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert "compiled 2" in process.communicate()[0]
    assert b"\r\x1b[K" in shown and b"main.c" in shown and b"\n" not in shown


def test_a_work_tree_that_leads_to_other_files_is_not_emptied(hello):
    hello.write({"precious/notes.txt": "keep", ".buildkit/.gitignore": "*"})
    (hello.root / ".buildkit/release").symlink_to("../precious")
    hello.buildkit("build", status=2)
    assert os.listdir(hello.root / "precious") == ["notes.txt"]


def test_a_store_that_cannot_be_made_says_what_to_set(hello):
    blocked = {"BUILDKIT_STORE": hello.root / "main.c/store"}
    assert "BUILDKIT_STORE" in hello.buildkit("build", status=1, env=blocked).stderr


def test_a_custom_target_runs_each_time_that_it_is_named(project):
    project.cmake("add_custom_target(greet ALL COMMAND echo good-morning)", "NONE")
    assert ["good-morning" in project.build()["stderr"] for _ in range(2)] == [True, False]
    assert all("good-morning" in project.build("greet")["stderr"] for _ in range(2))


@pytest.mark.parametrize(
    "command", [["build", "--tree"], ["run", "--", "make"]], ids=["build", "run"]
)
def test_real_paths_take_effect_in_a_project_that_is_built(hello, command):
    source = '#include <stdio.h>\nint main(void) { printf("%s %d", __FILE__, __LINE__); }\n'
    hello.write({"main.c": source, "Makefile": "app:\n\tcc $(CURDIR)/main.c -o app\n"})
    for setting, is_real in [("", False), ("1", True), ("", False)]:
        hello.buildkit(*command, env={"BUILDKIT_REAL_PATHS": setting})
        printed = hello.call(hello.json("path", "app")["path"]).stdout
        assert (str(hello.root) in printed) == is_real
