"""doctor on make trees, archives, shared libraries and processes that were built without us."""

import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from buildkit.cli.doctor import command
from buildkit.doctor.findings import CODES

MAIN = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }\n'
MAKEFILE = """\
OBJECTS := $(patsubst %.c,%.o,$(wildcard src/*.c))
app: main.o libvalue.a
\tcc -o $@ main.o -L. -lvalue
libvalue.a: $(OBJECTS)
\tar rcs $@ $^
%.o: %.c
\tcc -MMD $(CFLAGS) -c $< -o $@
"""


def findings(project, *arguments, status=0, **options):
    """Those that matter, by code."""
    found = project.json("doctor", *arguments, status=status, **options)["findings"]
    return {each["code"]: each for each in reversed(found) if each["code"] != "unknown"}


def sh(project, script):
    return project.call("sh", "-ec", script).stdout


@pytest.fixture
def tree(project):
    project.write(
        {
            "Makefile": MAKEFILE + "-include $(OBJECTS:.o=.d)\n",
            "main.c": MAIN,
            "src/value.c": '#include "value.h"\nint value(void) { return VALUE; }\n',
            "src/value.h": "#define VALUE 1\n",
        }
    )
    project.call("make")
    return project


def test_a_healthy_tree_is_unknown_and_never_fresh(tree):
    before = {path: path.stat().st_ctime_ns for path in tree.root.rglob("*")}
    report = tree.json("doctor")
    app = str(tree.root / "app")
    assert {(e["path"], e["state"], *e["linked_into"]) for e in report["libraries"]} == {
        (app, "unknown"),
        (str(tree.root / "libvalue.a"), "unknown", app),
    }
    assert [(e["code"], e["severity"], e["fix"]) for e in report["findings"]] == [
        ("unknown", "note", "buildkit run -- make")
    ]
    assert before == {path: path.stat().st_ctime_ns for path in tree.root.rglob("*")}


def test_dates_are_evidence_and_reach_the_program(tree):
    tree.write({"src/value.h": "#define VALUE 2\n"})
    assert {e["state"] for e in tree.json("doctor", status=1)["libraries"]} == {"stale"}
    found = findings(tree, "app", status=1)
    assert list(found) == ["stale"]
    assert "src/value.h is newer" in found["stale"]["message"]


def test_an_unwatched_header_is_a_warning_until_it_changes(tree):
    tree.write({"Makefile": MAKEFILE})
    finding = findings(tree)["unwatched-input"]
    assert finding["severity"] == "warning" and "src/value.h" in finding["message"]
    tree.write({"src/value.h": "#define VALUE 2\n"})
    sh(tree, "make; touch main.c; make")  # A new program, with the old object in it.
    found = findings(tree, status=1)
    assert found["unwatched-input"]["severity"] == "error"
    assert "value.h" in findings(tree, "app", status=1)["stale"]["message"]


def test_a_makefile_is_never_run_nor_guessed_at(tree):
    tree.write({"Makefile": MAKEFILE + "src/value.o: $(shell touch ran; ls src/*.h)\n"})
    assert findings(tree) == {}
    assert not (tree.root / "ran").exists()


@pytest.mark.parametrize("has_makefile", [True, False])
def test_a_program_holds_the_older_copy_of_a_replaced_archive(tree, has_makefile):
    sh(tree, "cc -c src/value.c -Dvalue='value(void){return 7;} int old' -o src/value.o")
    sh(tree, "ar rcs libvalue.a src/value.o; rm src/value.o" + "; rm Makefile" * (not has_makefile))
    assert "older copy of libvalue.a" in findings(tree, status=1)["stale"]["message"]


def test_fix_removes_only_outputs_and_the_plain_build_then_works(tree):
    tree.write({"Makefile": MAKEFILE, "src/value.h": "#define VALUE 2\n"})
    shutil.copy2(tree.root / "app", tree.root / "saved-app")
    before = set(tree.root.rglob("*"))
    assert "would remove src/value.o" in tree.buildkit("doctor", "--dry-run", status=1).stderr
    assert set(tree.root.rglob("*")) == before
    tree.buildkit("doctor", "--fix", status=1)  # No rule makes the saved copy, so it stays.
    assert {p.name for p in before - set(tree.root.rglob("*"))} == {"value.o", "libvalue.a", "app"}
    assert sh(tree, "make -s; ./app") == "2"


def test_a_committed_binary_is_not_judged_by_its_date_nor_removed(tree):
    sh(tree, "git init -q; git add .; touch src/value.h")
    assert findings(tree, "--fix") == {}
    assert (tree.root / "libvalue.a").exists()


def test_an_edit_in_a_second_tree_of_the_same_sources(tree):
    sh(tree, "mkdir old; cp -r src old/")
    assert findings(tree) == {}
    tree.write({"old/src/value.h": "#define VALUE 2\n", "tools/main.c": "int main() {}\n"})
    (finding,) = [e for e in tree.json("doctor")["findings"] if e["code"] == "unused-copy"]
    assert finding["path"].endswith("old/src/value.h") and "src/value.h" in finding["fix"]


@pytest.mark.parametrize(
    ("first", "second", "severity"),
    [
        ("int value(void) { return 1; }", "int value(void) { return 2; }", "error"),
        ('int value(void) { return puts("a"); }', 'int value(void) { return puts("b"); }', "error"),
        ("int value(void) { return 1; }", "int x(void) {} int value(void) { return 1; }", "note"),
        ("int value(void) { return 1; }", "__attribute__((weak)) int value(void) {}", None),
    ],
)
def test_one_symbol_in_two_archives(project, first, second, severity):
    rule = "app: main.c libb.a liba.a\n\tcc main.c -L. -lb -la -o app\nlib%.a: %.c\n"
    rule += "\tcc -w -c $<\n\tar rcs $@ $*.o\n"
    project.write({"Makefile": rule, "main.c": MAIN, "b.c": first, "a.c": second})
    project.call("make")
    finding = findings(project, status=int(severity == "error")).get("duplicate-symbol")
    assert (finding and finding["severity"]) == severity
    if severity == "error":
        assert finding["message"].startswith("libb.a and liba.a define value differently")
        assert "the one from libb.a" in finding["message"]
        assert "duplicate-symbol" in findings(project, "liba.a", "libb.a", status=1)


def test_which_copy_is_in_which_program_with_no_record_of_the_links(project):
    project.write({"main.c": MAIN, "value.c": "int value(void) { return N; }\n"})
    for n in "123":
        sh(project, f"mkdir {n}; cc -c -DN={n} value.c -o v.o; ar rcs {n}/libv.a v.o; rm v.o")
    sh(project, "cc main.c 1/libv.a -o one; cc main.c 2/libv.a -o two")
    report = project.json("doctor")
    archives = [each for each in report["libraries"] if each["kind"] == "archive"]
    held = {e["path"][-8:]: [Path(p).name for p in e["linked_into"]] for e in archives}
    assert held == {"1/libv.a": ["one"], "2/libv.a": ["two"], "3/libv.a": []}
    found = findings(project)
    assert found["unlinked-copy"]["path"].endswith("3/libv.a")
    assert "2/libv.a is in two" in found["copies"]["evidence"]


def test_inline_functions_and_templates_are_no_clash(project):
    text = "inline int f() { static int n; return n += N; }\nint NAME() { return f(); }\n"
    project.write({"x.cpp": text})
    for n in "12":
        sh(project, f"c++ -c x.cpp -DN={n} -DNAME=g{n} -o {n}.o; ar rcs lib{n}.a {n}.o")
    assert findings(project, "lib1.a", "lib2.a") == {}


def test_repeated_members_are_both_read(tree):
    sh(tree, "cp src/value.o .; ar q twice.a value.o value.o")
    assert findings(tree, "twice.a")["repeated-member"]["severity"] == "note"
    sh(tree, "cc -O2 -c src/value.c; ar q twice.a value.o")
    assert "3 members named value.o" in findings(tree, "twice.a")["repeated-member"]["message"]


@pytest.fixture
def shared(project):
    project.write({"main.c": MAIN, "value.c": "int value(void) { return VALUE; }\n"})
    sh(project, "mkdir ../other; cc -shared -DVALUE=9 value.c -o ../other/libvalue.so")
    sh(project, "cc -shared -DVALUE=1 value.c -o libvalue.so")
    sh(project, "cc main.c -L. -lvalue -Wl,--enable-new-dtags,-rpath,'$ORIGIN' -o app")
    return project


def test_the_loader_takes_another_projects_library(shared):
    assert findings(shared) == {}
    env = {"LD_LIBRARY_PATH": shared.root.parent / "other"}
    assert shared.call("./app", env=env).stdout == "9"
    message = findings(shared, status=1, env=env)["wrong-library"]["message"]
    assert "other/libvalue.so" in message and "LD_LIBRARY_PATH" in message
    sh(shared, "cp libvalue.so ../other/; strip ../other/libvalue.so")
    assert findings(shared, env=env) == {}
    sh(shared, "rm libvalue.so")
    assert "libvalue.so" in findings(shared, status=1)["missing-library"]["message"]


def test_a_process_that_runs_a_replaced_program(project):
    wait = '#include <stdio.h>\nint main(void) { puts("up"); fflush(0); getchar(); return N; }\n'
    project.write({"daemon.c": wait})
    sh(project, "cc -DN=0 daemon.c -o daemon")
    with project.start("./daemon", stdin=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        assert findings(project, "--pid", daemon.pid) == {}
        sh(project, "cc -DN=0 daemon.c -o daemon")
        assert findings(project, "--pid", daemon.pid)["replaced-binary"]["severity"] == "note"
        sh(project, "cc -DN=1 daemon.c -o daemon")
        finding = findings(project, "--pid", daemon.pid, status=1)["replaced-binary"]
        assert finding["fix"] == f"restart process {daemon.pid}"
    assert "no such process" in project.buildkit("doctor", "--pid", daemon.pid, status=2).stderr


def test_odd_files_are_skipped_with_a_reason(tree):
    sh(tree, "cp main.o gone.o; ar rcT lost.a gone.o; rm gone.o; ar rcT thin.a src/value.o")
    sh(tree, "head -c 200 libvalue.a > cut.a; head -c 900 app > cut.so; : > empty.o")
    sh(tree, "ln -s loop.so loop.so; ln -s . self; mkfifo pipe.a; echo PK > demo.whl")
    sh(tree, "echo 'INPUT(libc.so.6)' > libscript.so")
    shutil.copy(tree.root / "libvalue.a", tree.root / "\x1b[2J\n$(x).a")
    report = tree.json("doctor")
    skipped = {Path(e["path"]).name for e in report["findings"] if e["code"] == "unreadable"}
    assert skipped == {"lost.a", "cut.a", "cut.so", "empty.o", "loop.so", "pipe.a"}
    assert str(tree.root / "thin.a") in [each["path"] for each in report["libraries"]]
    assert "\x1b" not in tree.buildkit("doctor").stdout
    for name, cause in {"cut.a": "cut short", "demo.whl": "not a readable wheel"}.items():
        assert cause in findings(tree, name, status=2)["unreadable"]["message"]
    assert "not a binary" in tree.buildkit("doctor", "main.c", status=2).stderr
    assert "no such file" in tree.buildkit("doctor", "nowhere", status=2).stderr


def test_damaged_files_never_give_a_traceback(tree, monkeypatch):
    tree.launch("cc", "main.c", "libvalue.a", "-o", "stamped")
    tree.write({"n/build.ninja": "rule r\n  command = cc $in -o $out\nbuild x: r ../main.o\n"})
    sh(tree, "cp app n/x; cp libvalue.a libtwin.a; sed -i 's/-lvalue/-lvalue -ltwin/' Makefile")
    monkeypatch.chdir(tree.root)
    monkeypatch.setenv("BUILDKIT_STORE", str(tree.store))
    choose = random.Random(4)
    names = ["app", "libvalue.a", "libtwin.a", "main.o", "Makefile", "src/value.d"]
    names += ["stamped", "n/build.ninja"]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 120))):
        path = tree.root / choose.choice(names)
        whole = path.read_bytes()
        damaged = bytearray(whole[: choose.choice([len(whole)] * 5 + [len(whole) // 2])])
        for _ in range(choose.choice([1, 4, 30])):
            at = choose.randrange(-min(len(damaged), 3000), min(len(damaged), 1500))
            damaged[at] = choose.choice([0, 1, 0x24, 0x7F, 0xFF, choose.randrange(256)])
        path.write_bytes(damaged)
        done = CliRunner().invoke(
            command, ["--json"], standalone_mode=False, catch_exceptions=False
        )
        states = {e["path"]: e["state"] for e in json.loads(done.stdout)["libraries"]}
        assert states.get(str(tree.root / "app")) != "fresh"
        path.write_bytes(whole)


def test_sarif(tree):
    time.sleep(0.01)
    tree.write({"src/value.h": "#define VALUE 2\n"})
    log = json.loads(tree.buildkit("doctor", "--sarif", status=1).stdout)
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == list(CODES)
    places = {
        r["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for r in run["results"]
    }
    assert places == {"app", "libvalue.a"}
    assert {(r["ruleId"], r["level"]) for r in run["results"]} == {("stale", "error")}


def test_every_code_is_documented():
    manual = (Path(__file__).parents[2] / "docs/reference/doctor.md").read_text()
    assert [code for code in CODES if f"| `{code}` |" not in manual] == []


@pytest.mark.parametrize("route", ["build", "a copy of a build", "run"])
def test_a_changed_system_header_is_named(project, tmp_path, route):
    header = tmp_path / "site-packages/value.h"  # Installed packages count as the system.
    header.parent.mkdir()
    header.write_text("#define VALUE 1\n")
    project.env["CPATH"] = str(header.parent)
    project.write({"main.c": "#include <value.h>\nint main(void) { return VALUE; }\n"})
    if route == "run":
        project.write({"Makefile": "app: main.o\n\tcc -o $@ $^\n"})
        project.buildkit("run", "--", "make")
    else:
        project.cmake("add_executable(app main.c)")
        stored = project.build()["paths"]["app"]
    named = [shutil.copy(stored, project.root)] if route == "a copy of a build" else []

    header.write_text("#define VALUE 2\n")
    assert "value.h changed" in json.dumps(findings(project, *named, status=1)["stale"])
    header.write_text("#define VALUE 1\n")
    assert {each["state"] for each in project.json("doctor", *named)["libraries"]} == {"fresh"}
