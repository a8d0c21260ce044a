"""Inputs that only observation finds. Each is changed with its date kept, under a real tool."""

import os
import shutil
import sys

import pytest

from buildkit.tools import planners
from tests.buildkit.oracle.projects import MODULE

MAIN = '#include <stdio.h>\nint main(void) { printf("%d", VALUE); }\n'
DEFINE = "#define VALUE 1\n"
WITH_HEADER = "app: value.h\n\tcc -include value.h main.c -o app\nvalue.h:\n\t"
MANIFEST = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app main.c)\n"
GENERATOR = """#include <stdio.h>
int main(void) { printf("#define VALUE %c\\n", getc(fopen("input", "r"))); }
"""
MACRO = """#[proc_macro]
pub fn value(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    std::fs::read_to_string("input").unwrap().parse().unwrap()
}"""
SCRIPT = """fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let value = std::fs::read_to_string("input").unwrap();
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/value.rs", value).unwrap();
}"""
SCRIPTED = {
    "Cargo.toml": MANIFEST,
    "build.rs": SCRIPT,
    "src/main.rs": 'fn main() { print!("{}", include!(concat!(env!("OUT_DIR"), "/value.rs"))) }',
}
MAKE, CARGO = ["make"], ["cargo", "build", "--offline"]
PYTHON = sys.executable


def case(name, files, command=MAKE, edited="input", product="app", needs=None, is_slow=False):
    """The product prints 1, and 2 once the 1 in `edited` is a 2."""
    needs = needs or command[0]
    marks = [pytest.mark.skipif(not shutil.which(needs), reason=f"needs {needs}")]
    marks += [pytest.mark.slow] * (is_slow or command is not MAKE)
    return pytest.param(
        {"main.c": MAIN, "input": "1", **files}, command, edited, product, id=name, marks=marks
    )


def generated(name, recipe, files=None, **options):
    return case(name, {"Makefile": WITH_HEADER + recipe + "\n", **(files or {})}, **options)


CASES = [
    generated("a pipeline", "cat input | sed 's/^/#define VALUE /' > $@"),
    generated(
        "a temporary file",
        "t=$$(mktemp); cp input $$t; echo '#define VALUE' `cat $$t` > $@; rm $$t",
    ),
    generated("a link to a source", "ln -sf old.h $@", {"old.h": DEFINE}, edited="value.h"),
    case(
        "a link to a folder",
        {
            "Makefile": "app: linked/old.h\n\tcc -include $< main.c -o app\n"
            "linked/old.h:\n\tln -sfn source linked\n",
            "source/old.h": DEFINE,
        },
        edited="linked/old.h",
    ),
    generated(
        "a file that git merges",
        "touch none $@ && git merge-file $@ none old.h && rm none",
        {"old.h": DEFINE},
        edited="old.h",
    ),
    case(
        "settings named like a dependency list",
        {"Makefile": "include a.d\napp:\n\tcc -DVALUE=$(V) main.c -o app\n", "a.d": "V := 1\n"},
        edited="a.d",
    ),
    case(
        "a link that ln does not force",
        {
            "Makefile": "app: built\n\tln -s built app\nbuilt:\n\tcc @input main.c -o built\n",
            "input": "-DVALUE=1",
        },
        product="built",
    ),
    case(
        "a folder as a target",
        {
            "Makefile": "app: made\n\tcc -include made/value.h main.c -o app\n"
            "made:\n\tmkdir -p new/empty; cp main.c new; cp input new/value.h; mv new made\n",
            "input": DEFINE,
        },
    ),
    case(
        "a generator that refuses its folder",
        {
            "Makefile": "app: made/value.h\n\tcc -include $< main.c -o app\n"
            "made/value.h:\n\tcp -r given made\n",
            "given/value.h": DEFINE,
            "given/unused": "",
        },
        edited="given/value.h",
    ),
    generated("an edit in place", "cp input $@ && sed -i 's/^/#define VALUE /' $@"),
    generated(
        "an exit status",
        'if grep -q 2 input; then v=2; else v=1; fi; echo "#define VALUE $$v" > $@',
    ),
    generated("a named pipe", "mkfifo f; cat input > f & sed 's/^/#define VALUE /' f > $@; rm f"),
    generated(
        "a script's own cache",
        "[ -f kept ] || { read n < input; echo n=$$n > kept; }; . ./kept; "
        "/bin/echo '#define VALUE' $$n > $@",
    ),
    generated("a cleared environment", "env -i /bin/sed 's/^/#define VALUE /' input > $@"),
    generated("an archive", "tar cf t.tar input && tar xOf t.tar | sed 's/^/#define VALUE /' > $@"),
    generated("a static generator", "cc -static gen.c -o gen && ./gen > $@", {"gen.c": GENERATOR}),
    generated(
        "a Python module",
        f"{PYTHON} gen.py > $@",
        {"gen.py": "import part\nprint('#define VALUE', part.value)", "part.py": "value = 1"},
        edited="part.py",
    ),
    generated(
        "Node",
        "node gen.js > $@",
        {
            "gen.js": 'require("fs").promises.readFile("input")'
            '.then(v => console.log("#define VALUE " + v))'
        },
        needs="node",
        is_slow=True,
    ),
    generated(
        "Go",
        "echo '#define VALUE' $$(gofmt a.go | tr -dc 0-9) > $@",
        {"a.go": "package a\nconst A = 1\n"},
        edited="a.go",
        needs="gofmt",
    ),
    case(
        "pkg-config",
        {
            "Makefile": "app:\n\tcc $(shell pkg-config --cflags ./v.pc) main.c -o app\n",
            "v.pc": "Name: v\nDescription: v\nVersion: 0\nCflags: -DVALUE=1\n",
        },
        edited="v.pc",
        needs="pkg-config",
    ),
    case(
        "a precompiled header",
        {
            "Makefile": "app: all.h.gch\n\tcc -Winvalid-pch -include all.h main.c -o app\n"
            "all.h.gch:\n\tcc -x c-header all.h\n",
            "all.h": '#include "value.h"\n',
            "value.h": "#define VALUE 1\n",
        },
        edited="value.h",
    ),
    case(
        "several sources and ld itself",
        {
            "Makefile": "app: all.o\n\tcc $< -o app\nall.o:\n\tcc -include v.h -c main.c b.c\n"
            "\tld -r main.o b.o -o $@\n",
            "b.c": "",
            "v.h": "#define VALUE 1\n",
        },
        edited="v.h",
    ),
    case(
        "a step after the link",
        {
            "Makefile": "app: plain\n\tsed s/@@/$$(cat input)@/ plain > app; chmod +x app\n"
            "plain:\n\tcc -s x.c -o plain\n",
            "x.c": '#include <stdio.h>\nchar t[] = "@@";\nint main(void) { putchar(t[0]); }\n',
        },
    ),
    case(
        "an installed copy",
        {
            "Makefile": "install: app\n\tinstall -Ds app ../bin/app\n"
            "app:\n\tcc -DVALUE=`cat input` main.c -o app\n"
        },
        product="../bin/app",
    ),
    case(
        "a toolchain file",
        {"CMakeLists.txt": CMAKE, "t.cmake": "add_compile_definitions(VALUE=1)\n"},
        ["sh", "-c", "cmake -Bout --toolchain t.cmake && cmake --build out"],
        "t.cmake",
        "out/app",
    ),
    case("a build script", SCRIPTED, CARGO, product="target/debug/app"),
    case(
        "cargo's build-dir",
        {**SCRIPTED, ".cargo/config.toml": '[build]\nbuild-dir = "elsewhere"\n'},
        CARGO,
        product="target/debug/app",
    ),
    case(
        "a procedural macro",
        {
            "Cargo.toml": MANIFEST + '[dependencies]\nm = { path = "m" }\n',
            "m/Cargo.toml": MANIFEST.replace("app", "m") + "[lib]\nproc-macro = true\n",
            "m/src/lib.rs": MACRO,
            "src/main.rs": 'fn main() { print!("{}", m::value!()) }',
        },
        CARGO,
        product="target/debug/app",
    ),
]


@pytest.fixture
def app(project):
    project.env["PATH"] = os.path.dirname(sys.executable) + ":" + project.env["PATH"]
    project.env.pop("CARGO_TARGET_DIR", None)
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    return project


def verdict(project, path):
    """Doctor's, once `assert_fresh` has agreed with it."""
    report = project.json("doctor", path, status=None)
    real = os.path.realpath(project.root / path)
    (state,) = (each["state"] for each in report["libraries"] if each["path"] == real)
    code = f"import buildkit; buildkit.assert_fresh({str(path)!r})"
    project.python(code, status=int(state != "fresh"))
    return state, " ".join(f"{each['message']} {each['fix']}" for each in report["findings"])


@pytest.mark.parametrize(("files", "command", "edited", "product"), CASES)
def test_an_edit_makes_it_stale_and_run_makes_it_right(app, files, command, edited, product):
    app.write(files)
    app.buildkit("run", "--", *command)
    app.write({"README.md": "Unread.\n"})
    assert (app.call(app.root / product).stdout, verdict(app, product)[0]) == ("1", "fresh")
    app.edit(edited, "1", "2")
    state, said = verdict(app, product)
    assert state == "stale" and edited in said
    made = app.buildkit("run", "--", *command)
    assert app.call(app.root / product).stdout == "2"
    assert made.stderr.splitlines()[-1].startswith("fresh")


@pytest.mark.parametrize(
    ("command", "is_download"),
    [
        ("rsync -a source/ build/", False),
        ("rsync -e ssh --exclude=a:b host:source/ build/", True),
        ("curl -o a file:///b", False),
        ("wget -i list", True),
        ("git -C a apply b", False),
        ("git submodule update", True),
    ],
)
def test_only_what_comes_from_elsewhere_is_a_download(command, is_download):
    assert planners.fetches(command.split()[0], command.split()) == is_download


def test_a_header_that_is_no_longer_generated_does_not_come_back(app):
    chosen = '#if __has_include("made/b.h")\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n'
    rules = "app: made\n\tcc main.c -o app\nmade:\n\tcp -r given made\n"
    app.write({"main.c": chosen + MAIN, "given/b.h": "", "Makefile": rules})
    app.buildkit("run", "--", "make")
    (app.root / "given/b.h").unlink()
    app.buildkit("run", "--", "make")
    assert (app.call("./app").stdout, verdict(app, "app")[0]) == ("2", "fresh")


def test_a_copy_with_an_old_date_is_not_taken_for_the_one_that_was_cleaned(app):
    app.write({"main.c": MAIN, "input": DEFINE, "Makefile": WITH_HEADER + "cp -p input $@\n"})
    app.buildkit("run", "--", "make")
    app.call("rm", "value.h", "app")
    app.edit("input", "1", "2")
    assert "running it again" not in app.buildkit("run", "--", "make").stderr
    assert app.call("./app").stdout == "2"


def test_a_script_that_fills_a_folder_once_fills_it_again(app):
    script = """import os, shutil, subprocess
os.path.exists("made") or shutil.copytree("given", "made")
subprocess.run(["cc", "-include", "made/value.h", "main.c", "-o", "app"], check=True)
"""
    app.write({"main.c": MAIN, "build.py": script, "given/value.h": DEFINE, "given/unused": ""})
    app.buildkit("run", "--", PYTHON, "build.py")
    app.edit("given/value.h", "1", "2")
    app.buildkit("run", "--", PYTHON, "build.py")
    assert app.call("./app").stdout == "2"


def test_a_folder_of_results_is_not_taken_for_a_generated_one(app):
    script = """import os, subprocess
os.mkdir(folder := f"results{sum(name.startswith('results') for name in os.listdir())}")
for name in ("best", "log"):
    open(f"{folder}/{name}", "w").write(open("input").read())
subprocess.run(["cat", f"{folder}/best"])
"""
    app.write({"train.py": script, "input": "1"})
    app.buildkit("run", "--", PYTHON, "train.py")
    app.edit("input", "1", "2")
    app.buildkit("run", "--", PYTHON, "train.py")
    found = {str(path.relative_to(app.root)): path.read_text() for path in app.root.glob("res*/*")}
    assert found == {f"results{n}/{name}": str(n + 1) for n in (0, 1) for name in ("best", "log")}


def test_the_answer_of_git_is_the_fact_and_not_its_folder(app):
    rules = "app:\n\tcc -DVALUE=$(shell git rev-list --count HEAD) main.c -o app\n"
    app.write({"Makefile": rules, "main.c": MAIN})
    commit = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "m"]
    app.call("git", "init", "-q"), app.call(*commit, "--allow-empty")
    app.buildkit("run", "--", "make")
    app.call("git", "add", "main.c"), app.call("git", "gc", "-q")
    assert verdict(app, "app")[0] == "fresh"
    app.call(*commit)
    assert "git rev-list --count HEAD" in verdict(app, "app")[1]
    app.buildkit("run", "--", "make")
    assert app.call("./app").stdout == "2"


def test_a_server_that_was_started_earlier_makes_it_unknown(app, tmp_path):
    serve = "import socket; s = socket.create_server('../socket', family=socket.AF_UNIX)\n"
    serve += "print(flush=True); s.accept()[0].send(b'#define VALUE 1')"
    ask = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('../socket')\n"
    app.write({"ask.py": ask + "print(s.recv(99).decode())", "main.c": MAIN})
    app.write({"Makefile": f"{WITH_HEADER}{PYTHON} ask.py > $@\n"})
    with app.start(PYTHON, "-c", serve) as server:
        server.stdout.readline()
        assert "unknown" in app.buildkit("run", "--", "make").stderr
    state, said = verdict(app, "app")
    assert state == "unknown" and "../socket" in said


def test_a_tree_with_a_plain_mkdir_is_taken_over_whole(app):
    rules = "app: out/v.h\n\tcc -include $< main.c -o app\nout/v.h:\n"
    rules += "\tmkdir out\n\techo '#define VALUE' `cat input` > $@\n"
    app.write({"Makefile": rules, "main.c": MAIN, "input": "1"})
    app.call("make")
    app.write({"out/notes.txt": "The user's."})
    for old, new in ("12", "23"):
        app.edit("input", old, new)
        app.buildkit("run", "--", "make")
        assert (app.call("./app").stdout, verdict(app, "app")[0]) == (new, "fresh")
    assert (app.root / "out/notes.txt").exists()


def test_a_shipped_file_whose_generator_is_missing_is_kept_and_doubted(app):
    app.write({"Makefile": WITH_HEADER + "no-such-generator > new && mv new $@\n"})
    app.write({"main.c": MAIN, "value.h": "#define VALUE 1\n"})
    app.buildkit("run", "--", "make")
    state, said = verdict(app, "app")
    assert (app.call("./app").stdout, state) == ("1", "unknown") and "value.h has a rule" in said


@pytest.mark.parametrize("first", [["make"], ["buildkit", "run", "--", "make"]])
def test_a_file_that_is_copied_once_for_the_user_to_edit_stays_theirs(app, first):
    app.write({"Makefile": WITH_HEADER + "cp value.def.h $@\n", "main.c": MAIN})
    app.write({"value.def.h": "#define VALUE 1\n"})
    app.call(*first)
    app.edit("value.h", "1", "2")
    app.buildkit("run", "--", "make")
    assert (app.call("./app").stdout, verdict(app, "app")[0]) == ("2", "fresh")


@pytest.mark.parametrize("first", [["make"], ["buildkit", "run", "--", "make"]])
def test_an_edit_to_a_generated_file_is_replaced_and_not_lost(app, first):
    rules = "-include flags.mk\napp:\n\tcc $(FLAGS) main.c -o app\n"
    rules += "flags.mk:\n\techo FLAGS = -DVALUE=`cat input` > $@\n"
    app.write({"Makefile": ".DEFAULT_GOAL = app\n" + rules, "main.c": MAIN, "input": "1"})
    app.call(*first)
    app.edit("flags.mk", "1", "7")
    said = app.buildkit("run", "--", "make").stderr
    assert app.call("./app").stdout == "1"
    assert (
        "VALUE=7" in app.call("cat", said.partition("it was as ")[2].partition(" is\n")[0]).stdout
    )
    app.edit("input", "1", "2")
    assert verdict(app, "app")[0] == "stale"


def test_a_fix_repeats_the_command_with_its_arguments_and_folder(app):
    app.write({"part/Makefile": "app:\n\tcc $(X) main.c -o app\n", "part/main.c": MAIN})
    app.call("git", "init", "-q")
    app.call("sh", "-c", f"cd part && {PYTHON} -m buildkit run -- make 'X=-DVALUE=1 -O1'")
    app.edit("part/main.c", "%d", "%d!")
    fix = app.json("doctor", status=1)["findings"][0]["fix"]
    assert fix == "cd part && buildkit run -- make 'X=-DVALUE=1 -O1'"
    app.call("sh", "-c", fix)
    assert app.call("part/app").stdout == "1!"


def test_a_fix_starts_with_the_command_that_generated_a_source(app):
    app.write({"Makefile": "app:\n\tcc -include v.h main.c -o app\n", "main.c": MAIN, "input": "1"})
    app.write({"gen.sh": "echo '#define VALUE' `cat input` > v.h"})
    app.buildkit("run", "--", "sh", "gen.sh"), app.buildkit("run", "--", "make")
    app.edit("input", "1", "2")
    app.buildkit("run", "--", "make", status=1)
    app.call("sh", "-c", app.json("doctor", status=1)["findings"][0]["fix"])
    assert (app.call("./app").stdout, verdict(app, "app")[0]) == ("2", "fresh")


@pytest.mark.parametrize("option", ["-n", "-t"])
def test_a_rehearsal_takes_nothing_away_and_mends_nothing(app, option):
    app.write({"Makefile": "app: main.c\n\tcc -DVALUE=1 main.c -o app\n", "main.c": MAIN})
    app.buildkit("run", "--", "make")
    app.write({"main.c": MAIN.replace("%d", "%d!")})
    app.buildkit("run", "--", "make", option, status=None)
    assert (app.call("./app").stdout, verdict(app, "app")[0]) == ("1", "stale")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_cargo_can_clean_a_tree_that_it_built_without_us(app):
    app.write({**SCRIPTED, "input": "1"})
    app.call(*CARGO)
    assert "again" not in app.buildkit("run", "--", "cargo", "clean").stderr
    assert not (app.root / "target").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_new_version_leaves_no_stale_product(app):
    app.write({"Cargo.toml": MANIFEST, "src/main.rs": "fn main() {}"})
    app.buildkit("run", "--", *CARGO)
    app.edit("Cargo.toml", "0.1.0", "0.2.0")
    assert app.buildkit("run", "--", *CARGO).stderr.splitlines()[-1].endswith(" target/debug/app")
    assert {each["state"] for each in app.json("doctor")["libraries"]} == {"fresh"}


def test_what_a_killed_run_took_away_comes_back(app):
    rules = "app:\n\t@test ! -e wait || { echo waiting; read answer; exit 1; }\n"
    app.write({"Makefile": rules + "\tcc -DVALUE=1 main.c -o app\n", "main.c": MAIN})
    app.buildkit("run", "--", "make")
    app.write({"wait": "", "main.c": MAIN + "\n"})
    with app.start("buildkit", "run", "--", "make", stdin=-1) as running:
        running.stdout.readline()
        running.kill()
        running.communicate("\n")
    assert not (app.root / "app").exists()
    app.buildkit("run", "--", "true")
    assert app.call("./app").stdout == "1"


@pytest.mark.parametrize(
    ("edit", "second"), [("echo +1 >> input", "unknown"), ("sed -i s/1/2/ input", "fresh")]
)
def test_an_input_that_the_build_edits_after_reading_it(app, edit, second):
    app.write({"main.c": MAIN, "input": "1"})
    app.write({"b.sh": f"cc -DVALUE=$(cat input) main.c -o app\n{edit}\n"})
    for state in ("unknown", second):
        app.buildkit("run", "--", "sh", "b.sh")
        assert verdict(app, "app")[0] == state


def test_a_file_that_is_edited_during_the_run_is_not_fresh(app):
    rules = "app:\n\tcc -DVALUE=`cat input` main.c -o app\n\t@echo read; read answer\n"
    app.write({"Makefile": rules, "main.c": MAIN, "input": "1"})
    with app.start("buildkit", "run", "--", "make", "-s", stdin=-1) as running:
        running.stdout.readline()
        app.edit("input", "1", "2")
        running.communicate("\n")
    assert running.returncode == 1 and verdict(app, "app")[0] == "stale"


@pytest.mark.slow
def test_a_wheel_and_what_is_installed_from_it(app, tmp_path):
    setup = "from setuptools import Extension, setup\nsetup(name='app', packages=[], "
    setup += "ext_modules=[Extension('app', ['app.c'], define_macros=[('VALUE', '1')])])\n"
    app.write({"setup.py": setup, "app.c": MODULE})
    command = ["pip", "wheel", "--no-build-isolation", "--no-deps", "-w", "dist", "."]
    app.buildkit("run", "--", *command)
    (wheel,) = app.root.glob("dist/*.whl")
    shutil.rmtree(app.root / "build")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    (module,) = tmp_path.glob("site/*.so")
    app.write({"README.md": "Unread.\n"})
    assert verdict(app, module)[0] == "fresh"
    assert [each["state"] for each in app.json("doctor", wheel)["libraries"]] == ["fresh"]
    app.edit("setup.py", "'1'", "'2'")
    assert "setup.py changed" in verdict(app, module)[1]
    app.buildkit("doctor", wheel, status=1)


@pytest.mark.slow
def test_doctor_lists_a_cubin_and_fix_removes_it(app, nvcc):
    kernel = '#include "k.cuh"\n__global__ void k(int* p) { *p = N; }\n'
    app.write({"Makefile": f"k.cubin:\n\t{nvcc} -cubin k.cu\n", "k.cu": kernel})
    app.write({"k.cuh": "#define N 1\n"})
    app.buildkit("run", "--require-cuda", "--", "make")
    assert [(e["kind"], e["state"]) for e in app.json("doctor")["libraries"]] == [
        ("GPU code", "fresh")
    ]
    app.edit("k.cuh", "1", "2")
    assert verdict(app, "k.cubin")[0] == "stale"
    app.buildkit("doctor", "--fix")
    assert not (app.root / "k.cubin").exists()
