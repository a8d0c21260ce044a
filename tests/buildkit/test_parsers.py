"""Fuzzes the readers of text. Each gives the right answer or a clear refusal, and soon.

The pass is short and seeded. BUILDKIT_FUZZ=20000 makes it a campaign of that many random cases.
"""

import os
import subprocess
import time
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from buildkit.base import documents
from buildkit.base.errors import BuildkitError, UsageError
from buildkit.compile import command as commands
from buildkit.compile import depfiles, diagnostics
from buildkit.compile.nvcc.plan import read_plan
from buildkit.drivers.cmake import edges
from buildkit.project.layout import Layout
from buildkit.project.option_values import parse_archs, parse_size
from buildkit.project.settings import Options, Request, load_settings
from buildkit.tools.ninja_graph import closure, read_graph

CAMPAIGN = int(os.environ.get("BUILDKIT_FUZZ", 0))
fuzz = settings(
    max_examples=CAMPAIGN or 60,
    derandomize=not CAMPAIGN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
ODD = [*" \t\\#$:;'\"%|&*é\xa0\x85\x1b", "a", "b/"]


def made_of(*pieces, most=30):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@fuzz
@given(st.lists(made_of(*ODD, most=6).map(lambda name: name + ".h"), max_size=4))
@example(["a\\ b.h", "tab\t.h", "no\xa0break.h", "\\#.h"])
def test_a_dependency_file_gives_back_its_names(names):
    listed = " \\\n  ".join(map(depfiles.escaped, names))
    for text in (f"out.o: {listed}\n\nplain.h:\n", f"a\\ b.o : {listed}\n".replace("\n", "\r\n")):
        assert depfiles.prerequisites(text) == names


def test_dependency_files_are_spelled_as_gcc_spells_them(tmp_path):
    names = ["a b.h", "c#d.h", "$e.h", "f\\ g.h", "h\\i.h", "j\tk.h", "é\xa0.h"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "m.c").write_text("".join(f'#include "{name}"\n' for name in names))
    text = subprocess.check_output(["gcc", "-MM", "m.c"], cwd=tmp_path, text=True)
    assert depfiles.prerequisites(text) == ["m.c", *names]
    assert all(depfiles.escaped(name) in text for name in names)


VALUES = st.recursive(
    st.sampled_from(
        ['"a"', '"\\u0000"', '"sm_90"', "9.0", "90", "true", "nan", "1979-05-27", "[]"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda value: f"{{ x = {value} }}")
    ),
)
KEYS = st.sampled_from(["source", "profile", "profiles", "targets", "archs", "defines", "x"])
LINES = st.tuples(st.lists(KEYS, min_size=1, max_size=3).map(".".join), VALUES).map(" = ".join)


@fuzz
@given(st.lists(LINES, max_size=3).map("\n".join).map(str.encode) | st.binary(max_size=20))
@example(b'defines.x = "\\u0000"')
@example(b"archs = " + b"9" * 5000)
@example(b"x = " + b"[" * 5000)
def test_settings_are_refused_or_fit_for_a_command_line(tmp_path, data):
    (tmp_path / "buildkit.toml").write_bytes(data)
    with suppress(UsageError):
        request = Request(load_settings(str(tmp_path)), Options())
        words = [request.source, request.build_type, *request.targets, *request.archs]
        assert b"\0" not in os.fsencode("".join([*words, *request.defines.values()]))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_settings_are_read_however_they_were_saved(tmp_path, encoding, newline):
    text = "\ufeff" * (encoding == "utf-16-be") + '# é\narchs = "sm_80; 9.0"\ndefines.N = "é"\n'
    (tmp_path / "buildkit.toml").write_text(text, encoding=encoding, newline=newline)
    value = os.fsdecode(b"\xe9") if encoding == "cp1252" else "é"
    assert load_settings(str(tmp_path)) == {"archs": ["80", "90"], "defines": {"N": value}}


@pytest.mark.parametrize("text", ["80,90a,100", "sm_90a; SM_80 10.0", "compute_100 9.0a 8.0+PTX"])
def test_architectures_are_read_as_people_write_them(text):
    assert parse_archs(text) == ["80", "90a", "100"]


@fuzz
@given(made_of(*"0189.,; -afGK\u0669", "sm_", "real", "+ptx", "iB", most=8))
@example("\u0669\u0669")
@example("9" * 400)
def test_architectures_and_sizes(text):
    with suppress(UsageError):
        archs = parse_archs(text)
        assert parse_archs(",".join(archs)) == archs and "".join(archs).isascii()
    with suppress(UsageError):
        assert parse_size(text, "a size") >= 0


@fuzz
@given(made_of(*ODD, "'a b'", '"\\$ \\a"', "\\ ", '""', "-DX=", " && ", most=8))
def test_a_command_is_split_as_the_shell_would_or_is_left_to_it(tmp_path, text):
    (tmp_path / "a").touch()
    edge = {"rule": "C_COMPILER__x", "command": f"cc -c a -D {text} -o out", "outputs": ["out"]}
    before, command, after = edges.split(edge, str(tmp_path))
    if command and not before and not after:
        script = 'cc() { printf "%s\\0" "$@"; }; ' + edge["command"]
        said = subprocess.check_output(["/bin/sh", "-c", script], cwd=tmp_path)
        assert command.given == os.fsdecode(said).split("\0")[:-1]


def test_a_command_that_sets_a_variable_is_left_to_the_shell(tmp_path):
    (tmp_path / "a").touch()
    edge = {"rule": "C_COMPILER__x", "command": "cc -c a -o out", "outputs": ["out"]}
    assert edges.split(edge, str(tmp_path))[1]
    assert not edges.split(edge | {"command": "X=1 cc -c a -o out"}, str(tmp_path))[1]


ARGUMENTS = "-c -o -MF -MD -I -Ia -x -Werror -dlink -ptx - @ @a @loop -optf --options-file a a.c"


@fuzz
@given(st.sampled_from(["gcc", "nvcc"]), st.lists(st.sampled_from([*ARGUMENTS.split(), ""])))
def test_a_compilers_arguments(tmp_path, program, arguments):
    for name, text in {"a": "-c 'a.c", "loop": "@loop", "a.c": ""}.items():
        (tmp_path / name).write_text(text)
    if command := commands.parse([program, *arguments], str(tmp_path)):
        assert command.argv == [program, *arguments] and command.output.startswith("/")
        assert len(command.portable(Layout(str(tmp_path)))) == 1 + len(command.arguments)


NINJA = ["build ", "rule r\n", "pool p\n", "include build.ninja\n", " command = ", "r", "phony"]


@fuzz
@given(made_of(*NINJA, *" \n:|$=a", "$in", "$command", "build a: phony a\n"))
@example(" x = 1")
@example("rule r\n command = $command\nbuild a: r")
def test_a_ninja_file(tmp_path, text):
    (tmp_path / "build.ninja").write_text(text)
    with suppress(BuildkitError):
        graph = read_graph(str(tmp_path))
        every = range(len(graph["edges"]))
        assert sorted(closure(graph, every)) == list(every)


STEPS = ["cicc a -o b", "gcc -c b", "gcc -E -o a", "rm a", "rm b", "X=1", "ptxas '", "", "strip a"]


@fuzz
@given(st.lists(st.sampled_from([*(f"#$ {step}" for step in STEPS), "nvcc warning", "more"])))
def test_nvccs_list_of_steps(lines):
    if plan := read_plan("\n".join(lines)):
        assert not {"more", "#$ strip a", "#$ ptxas '"} & set(lines)
        assert all(other < at for at, each in enumerate(plan.passes) for other in each.after)


OUTPUT = ["a.cu(3): ", "a.c:1:99: ", "error: ", "note: ", "ld: ", "ptxas ", "CMake Error", ": In "]


@fuzz
@given(made_of(*OUTPUT, *ODD, *"\n^0\0", "\n  ", "\n    1 | ", "undefined reference to "))
def test_a_compilers_output(tmp_path, text):
    for each in diagnostics.parse(text, str(tmp_path)):
        assert each.message in each.headline() and len(each.excerpt()) <= 2


@pytest.mark.parametrize("piece", [*OUTPUT, "a:1:", "a(1)", " ", "\\", "a-", ": In function "])
def test_no_line_takes_long_to_read(piece):
    started = time.process_time()
    for size in (3990, 200_000):
        diagnostics.parse(line := "a" + piece * (size // len(piece)) + "x")
        depfiles.prerequisites(line), depfiles.escaped(line)
    assert time.process_time() - started < 2, "a pattern backtracks without bound"


TEXT = made_of(*ODD, "\udce9", "\U0001f600", "\0", most=3)
JSON = st.recursive(
    st.integers() | st.booleans() | st.none() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


@fuzz
@given(st.dictionaries(TEXT, JSON, max_size=2), st.binary(max_size=3), st.integers(0, 40))
def test_documents_and_caches(tmp_path, document, damage, at):
    data = documents.encode(document)
    assert documents.encode(documents.decode(data)) == data
    with suppress(ValueError):
        assert isinstance(documents.decode(data[:at] + damage + data[at + 1 :]), dict)
    documents.write_cache_bytes(str(path := tmp_path / "cache"), data)
    saved = path.read_bytes()
    path.write_bytes(saved[:at] + damage + saved[at + 1 :])
    assert documents.read_cache_bytes(str(path)) in (data, b"")
