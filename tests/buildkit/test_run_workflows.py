"""why, log, diff, compare, path and watch, on builds under `buildkit run`."""

import signal

import pytest

RULES = "app: main.o other.o\n\tcc $^ -o $@\n%.o: %.c\n\tcc $(FLAGS) -c $<\n"
MAIN = '#include <stdio.h>\n#include "value.h"\nint main(void) { printf("%d\\n", VALUE); }\n'


@pytest.fixture
def made(project):
    project.write(
        {"Makefile": RULES, "main.c": MAIN, "other.c": "", "value.h": "#define VALUE 1\n"}
    )
    project.buildkit("run", "--", "make")
    return project


def test_why_names_the_units_and_what_a_file_reaches(made):
    assert made.json("why")["steps"] == []
    made.edit("value.h", "1", "2")
    forecast = made.json("why")
    assert forecast["command"] == "buildkit run -- make"
    steps = [(each["kind"], each["name"], each["reasons"][0]["text"]) for each in forecast["steps"]]
    assert steps == [("compile", "main.c", "value.h changed"), ("link", "app", "value.h changed")]
    reach = made.json("why", "value.h")
    assert (reach["units"], reach["artifacts"], reach["changed"]) == (["main.c"], ["app"], True)


def test_why_after_a_run_that_failed_with_other_variables(made):
    made.buildkit("run", "--", "make", env={"FLAGS": "--no-such-option"}, status=2)
    made.edit("value.h", "1", "2")
    assert "app" in [each["name"] for each in made.json("why")["steps"]]


def test_log_diff_compare_and_path(made):
    made.buildkit("log", "--label", "before")
    made.edit("value.h", "1", "2")
    assert "value.h changed" in made.buildkit("path", "app", status=1).stderr
    made.buildkit("run", "--", "make", "FLAGS=-O1")
    made.buildkit("run", "--", "make", "FLAGS=-O1")
    assert made.call(made.json("path", "app")["path"]).stdout == "2\n"
    builds = [(each["setup"], each["last"]) for each in made.json("log")["builds"]]
    assert builds == [("buildkit run -- make FLAGS=-O1", True), ("buildkit run -- make", False)]
    found = made.json("diff", "before")
    assert "+#define VALUE 2" in found["sources"][0]["diff"]
    assert any("gains -O1" in each for each in found["flags"])
    words = ["--json", "--runs=3", "--metric=\\d", "--", "app"]
    assert '"ratio": 2.0' in made.buildkit("compare", "before", "last", *words).stdout


def test_watch_repeats_the_command(made):
    made.edit("Makefile", "other.o", "$(patsubst %.c,%.o,$(wildcard o*.c))")
    with made.start("buildkit", "watch", "--", "app") as watch:
        try:
            assert watch.stdout.readline() == "1\n"
            made.edit("value.h", "1", "2")
            assert watch.stdout.readline() == "2\n"
            new = (
                'int puts(const char*);\n__attribute__((constructor)) void f(void) { puts("new"); }'
            )
            made.write({"one_more.c": new})
            assert watch.stdout.readline() == "new\n"
        finally:
            watch.send_signal(signal.SIGTERM)
