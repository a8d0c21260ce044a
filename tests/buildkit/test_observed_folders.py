"""What a build learns of files that it never opens: by listing a folder, or asking a size."""

import shlex
import sys

import pytest

from tests.buildkit.test_observed_builds import MAIN

COMPILE = 'cc -DVALUE="$n" main.c -o app\n'
PYTHON = """import glob, importlib.util, os, pathlib, subprocess, sys, tarfile
subprocess.run(["cc", f"-DVALUE={%s}", "main.c", "-o", "app"])
"""


def shell(count, change="touch k/b.in"):
    return {"build": f"{count}\n{COMPILE}"}, "bash build", change


def find(tests, change="touch k/b.in"):
    return shell(f"n=$(find k {tests} | wc -l)", change)


def python(value, change="touch k/b.in", arguments=""):
    return {"build": PYTHON % value}, f"{shlex.quote(sys.executable)} build {arguments}", change


def make(rules, change):
    return {"Makefile": rules}, "make -r", change


FROM_HEADER = "app: k/a.h\n\tcc -include $< main.c -o app\n"
TO_LINK = "mv k/z.in real; ln -s ../real k/z.in"
CASES = {
    "a class": shell("set -- k/[[:alpha:]].in; n=$#"),
    "a negated class": shell("set -- k/[^x].in; n=$#"),
    "alternatives": shell("shopt -s extglob\nset -- k/*.@(in|dat); n=$#", "touch k/b.dat"),
    "braces": shell("shopt -s nullglob; set -- k/{*.in,*.dat} *.x; n=$#", "touch k/b.dat"),
    "a default": shell("shopt -s nullglob; set -- ${UNSET:-k/*.in} *.x; n=$#"),
    "another case": shell("shopt -s nocaseglob\nset -- k/*.in; n=$#", "touch k/b.IN"),
    "a pattern in a variable": shell("case x in *.c) esac; set -- $PATTERN; n=$#"),
    "find, either name": find(r"\( -name '*.in' -o -name '*.dat' \)", "touch k/b.dat"),
    "find, all but": find("-type f ! -name '*.x'"),
    "find, pruned": find("-name '*.x' -prune -or -type f -print"),
    "find, a pattern of its command": find("-type f -exec grep -L 'a*b' {} +"),
    "find, a size": find("-name '*.in' -size +0 -o -name a.in", "echo >k/z.in"),
    "find, a mode": find("-name '*.in' -perm -u+x -o -name a.in", "chmod +x k/z.in"),
    "find, a link": find("-name '*.in' -type l -o -name a.in", TO_LINK),
    "a link in a shell": shell("n=1; [ ! -L k/z.in ] || n=2", TO_LINK),
    "a link to nothing": shell("n=1; [ ! -L k/b.in ] || n=2", "ln -s none k/b.in"),
    "a link in Python": python("1 + os.path.islink('k/z.in')", TO_LINK),
    "rglob": python("len([*pathlib.Path('k').rglob('*.in')])", "mkdir k/l; touch k/l/b.in"),
    "a pattern in an argument": python("len(glob.glob(sys.argv[1]))", arguments="'k/*.in'"),
    "a size": python("os.path.getsize('k/a.in')", "printf 12 >k/a.in"),
    "a size by its index": python("os.stat('k/a.in')[6]", "printf 12 >k/a.in"),
    "a module that shadows": python(
        "getattr(__import__('color' + 'sys'), 'V', 1)", "echo V=2 >colorsys.py"
    ),
    "an optional module": python("1 + bool(importlib.util.find_spec('extra'))", "touch extra.py"),
    "a size in Perl": (
        {"build": '$n = (lstat "k/a.in")[7]; system("cc -DVALUE=$n main.c -o app")'},
        "perl build",
        "printf 12 >k/a.in",
    ),
    "a library that takes a folder": python(
        "(t := tarfile.open(os.devnull, 'w')).add('k') or len(t.members[1:] + glob.glob('*.x'))"
    ),
    "a file that is opened as a folder": shell("ls k/a.in/; set -- k/*.in; n=$#"),
    "VPATH, an earlier folder": (
        {"Makefile": "VPATH = j k\napp: a.in\n\tcc -DVALUE=`cat $<` main.c -o app\n", "j/x": ""},
        "make -r",
        "echo 2 >j/a.in",
    ),
    "a joined pattern": make(
        "% : RCS/%\n% : s.%\n"
        "app:\n\tcc -DVALUE=$(words $(wildcard $(addprefix k/*.,in dat))) main.c -o app\n",
        "touch k/b.dat",
    ),
    "a copied folder": make(
        "app: made\n\tprintf '#if __has_include(<b.in>)\\n#define VALUE 2\\n#else\\n"
        "#define VALUE 1\\n#endif\\n' >v.h; cc -Imade -include v.h main.c -o app\n"
        "made:\n\tcp -r k made\n",
        "touch k/b.in",
    ),
    "a rival rule": make(
        FROM_HEADER + "%.h: %.new\n\tcp $< $@\n%.h: %.in\n\techo '#define VALUE 1' >$@\n",
        "echo '#define VALUE 2' >k/a.new",
    ),
    "a rival folder": make(
        FROM_HEADER + "k/%.h: %.in\n\tcp $< $@\nk/%.h: k/%.in\n\techo '#define VALUE 1' >$@\n",
        "echo '#define VALUE 2' >a.in",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_change_makes_it_stale_and_run_makes_it_right(project, case):
    files, command, change = CASES[case]
    project.env["PATTERN"] = "k/*.in"
    project.write({"main.c": MAIN, "k/a.in": "1", **files})
    project.write({"k/z.in": ""} if "z.in" in change else {})
    project.buildkit("run", "--", *shlex.split(command))
    project.write({"README.md": "Unread.\n"})
    assert project.call("./app").stdout == "1"
    assert project.buildkit("doctor", "app").stdout.startswith("fresh")
    project.call("sh", "-ec", change)
    assert project.buildkit("doctor", "app", status=1).stdout.startswith("stale")
    project.buildkit("run", "--", *shlex.split(command))
    assert project.call("./app").stdout == "2"
