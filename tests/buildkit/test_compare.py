"""`buildkit compare`. The programs print their cost, so no test depends on a clock."""

import math
import random
import shutil
import sys

import pytest

from buildkit.workflows.ratios import ratio

METRIC = ("--runs", "3", "--metric", r"cost (\d+)")


@pytest.fixture
def two(project):
    """The builds `old` and `new` of a program and the library that it loads."""
    project.cmake(
        "add_library(cost SHARED cost.c)\nadd_executable(app main.c)\n"
        "target_link_libraries(app cost)"
    )
    project.write(
        {
            "cost.c": "int cost(void) { return 100; }\n",
            "main.c": "#include <stdio.h>\nint cost(void);\n"
            'int main(void) { printf("cost %d\\n", cost()); }\n',
        }
    )
    project.old = project.build("--label", "old")
    project.edit("cost.c", "100", "119")
    project.build("--label", "new")
    project.write({"cost.c": "this is never compiled"})
    return project


def compared(project, *command):
    done = project.buildkit("compare", "old", "new", "old", *METRIC, "--", *command)
    return done.stdout.splitlines()


def test_programs_and_imports_run_each_build_in_turns(two):
    lines = compared(two, "sh", "-c", "{app} | tee -a order")
    assert lines[2].split() == ["new", "119", "1.190", "1.190", "to", "1.190", "19.0%", "higher"]
    assert lines[3].endswith("the same code")
    order = (two.root / "order").read_text().split()[1::2]
    assert [order[at : at + 3].index("119") for at in (0, 3, 6, 9)] == [2, 1, 0, 2]

    assert "19.0% higher" in compared(two, "app")[2]
    load = "ctypes.CDLL(buildkit.locate('.', 'cost').path)"
    code = f"import buildkit, ctypes; print('cost', {load}.cost())"
    assert "19.0% higher" in compared(two, sys.executable, "-c", code)[2]

    timed = two.buildkit("compare", "old", "new", "--runs", "4", "--json", "--", "app").stdout
    assert '"low"' in timed and '"same": false' in timed


def test_a_run_of_anything_else_is_refused(two):
    def refusal(*command, status=1, options=()):
        return two.buildkit("compare", "old", "new", *options, "--", *command, status=status).stderr

    assert "loaded none of that build" in refusal("true")
    assert "of another build" in refusal(".buildkit/release/app")
    shutil.copy(two.old["paths"]["cost"], two.root / "stray.so")
    assert "stray.so, which is of another build" in refusal("env", "LD_PRELOAD=./stray.so", "{app}")
    assert "status 3\n         oops" in refusal("sh", "-c", "echo oops; exit 3")
    assert "cannot run nothing" in refusal("nothing", status=2)
    assert "no positive number" in refusal("app", status=2, options=["--metric", "cost"])
    assert "then the command" in refusal(status=2)


@pytest.mark.parametrize("rounds", [3, 7, 15])
def test_noise_is_called_noise_99_times_in_100(rounds):
    generator = random.Random(rounds)

    def series(scale):
        return [scale * math.exp(generator.gauss(0, 0.02)) for _ in range(rounds)]

    false_leads = sum(not ratio(series(1), series(1)).is_noise for _ in range(2000))
    assert 5 <= false_leads <= 40
    assert not ratio(series(1), series(2)).is_noise


def test_a_few_wild_runs_do_not_hide_a_regression():
    found = ratio([1.0] * 15, [1.18, 1.19, 1.2] * 4 + [9.0, 0.1, 5.0])
    assert 1.15 < found.low < found.ratio < found.high < 1.23
