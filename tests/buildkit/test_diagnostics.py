"""What a user sees of real compilers' and linkers' output."""

import json
import os
import subprocess

import pytest

from buildkit.compile import diagnostics
from buildkit.compile.events import FAILED, StepEvent

GUARDED = {
    "kernel.cu": '#include "scale.cuh"\n'
    "__global__ void k(float* x) { int spare; x[0] = scale(x[0]); }\n",
    "scale.cuh": "#pragma once\n#ifndef __CUDA_ARCH__\n"
    "inline __host__ __device__ float scale(float v) { return 2 * v; }\n#endif\n",
}


def said_by(project, *argv):
    done = subprocess.run(argv, cwd=project.root, capture_output=True, text=True)
    event = StepEvent("compile", "unit", "", list(argv), str(project.root))
    event.stdout, event.stderr, event.outcome = done.stdout, done.stderr, FAILED
    return diagnostics.of_step(event)


def errors(found):
    return [each for each in found if each.severity == "error"]


def test_a_hidden_name_is_explained_once_in_the_last_ten_lines(project, nvcc):
    project.cmake("add_library(k STATIC kernel.cu)", "CUDA")
    project.write(GUARDED)
    done = project.buildkit("build", "--arch", "80,90", "--json", status=1)
    tail = "\n".join(done.stderr.splitlines()[-10:])
    assert done.stderr.count('"scale" is undefined') == done.stderr.count('"spare" was') == 1
    assert 'kernel.cu:2:49: error: identifier "scale" is undefined' in tail
    assert "2 | __global__ void k(float* x)" in tail
    assert "device pass, compute_80" in tail
    assert "`#ifndef __CUDA_ARCH__`" in tail and "scale.cuh:2" in tail
    assert "is undefined" in (project.root / tail.split()[-1]).read_text()
    (error,) = (d for d in json.loads(done.stdout)["diagnostics"] if d["severity"] == "error")
    assert (error["line"], error["failed_pass"]) == (2, "device compute_80")

    project.write({"scale.cuh": "inline __device__ float scale(float v) { return v; }\n"})
    for _ in range(2):  # The second build compiles nothing, and warns all the same.
        built = project.build("--arch", "80,90")
        assert built["stderr"].count('"spare" was declared') == 1
        assert [each["code"] for each in built["diagnostics"]] == ["177"]
    assert built["compiled"] == []
    commands = json.loads((project.root / ".buildkit/release/compile_commands.json").read_text())
    assert commands[0]["command"].startswith(nvcc)


def test_the_first_error_outlasts_a_flood(project):
    project.cmake("add_executable(app a.cpp b.cpp)\nadd_compile_options(-Wall)", "CXX")
    deep = "".join(f"template<class T> void f{i + 1}(T t) {{ f{i}(t); }}\n" for i in range(12))
    project.write(
        {
            "both.h": "#warning shared\n",
            "b.cpp": '#include "both.h"\n',
            "a.cpp": '#include "both.h"\ntemplate<class T> void f0(T t) { t.first(); }\n'
            + deep
            + "template void f12(int);\n",
        }
    )
    stderr = project.buildkit("build", "-j2", status=1).stderr
    assert "first" in "".join(stderr.splitlines()[-10:]) and "required from" in stderr
    assert stderr.count("warning: #warning shared") == 1
    project.write({"a.cpp": "".join(f"int v{i} = missing{i};\n" for i in range(30))})
    stderr = project.buildkit("build", status=1).stderr
    assert "a.cpp:1:10: error" in "".join(stderr.splitlines()[-10:])
    assert all(stderr.count(f"a.cpp:{line}:") == 1 for line in range(1, 31))


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("float h(float);\n__global__ void k(float* x) { *x = h(*x); }", "__host__ __device__"),
        ("extern __device__ int f(int);\n__global__ void k(int* x) { *x = f(*x); }", "-rdc"),
        (
            "#if __CUDA_ARCH__ >= 900\n__device__ int n;\n#endif\n__global__ void k() { n = 1; }",
            "`#if __CUDA_ARCH__ >= 900`",
        ),
        (
            "#ifdef __CUDA_ARCH__\n#else\n#define N 1\n#endif\n__device__ int n = N;",
            "the #else of `#ifdef __CUDA_ARCH__`",
        ),
    ],
)
def test_cryptic_cuda_errors_are_explained(project, nvcc, source, advice):
    project.write({"a.cu": source + "\n"})
    found = said_by(project, nvcc, "-cubin", "-arch=sm_80", "a.cu")
    assert advice in errors(found)[0].explanation
    assert all(each.severity != "text" for each in found)


def test_a_plain_typo_is_not_blamed_on_a_guard(project, nvcc):
    body = "__device__ int f() {\n#ifdef __CUDA_ARCH__\nreturn typo(1);\n#endif\n}\n"
    project.write({"a.cu": body})
    (error,) = errors(said_by(project, nvcc, "-cubin", "a.cu"))
    assert error.explanation == "" and (error.line, error.column) == (3, 8)


@pytest.mark.parametrize("linker", ["bfd", "gold"])
@pytest.mark.parametrize(
    ("caller", "callee", "advice"),
    [
        ("m.cpp", "n.c", "on its declaration"),
        ("m.c", "n.cpp", "on its definition"),
        ("m.cpp", "empty.c", None),
    ],
)
def test_a_c_and_cpp_mismatch_is_told_from_a_missing_function(
    project, linker, caller, callee, advice
):
    main, defined = "int f(int);\nint main(void) { return f(1); }\n", "int f(int x) { return x; }\n"
    project.write({caller: main, callee: defined if advice else "int g;\n"})
    project.call("gcc", "-g", "-c", caller, "-o", "m.o")
    project.call("gcc", "-c", callee, "-o", "n.o")
    project.call("ar", "rc", "libn.a", "n.o")
    (error,) = said_by(project, "g++", f"-fuse-ld={linker}", "m.o", "-L.", "-ln", "-o", "app")
    assert "undefined reference" in error.message
    assert (os.path.basename(error.file), error.line) == (caller, 2)
    assert advice in error.explanation if advice else not error.explanation


def test_what_cargo_relays_is_parsed(project, nvcc):
    project.write(GUARDED)
    raw = project.call(nvcc, "-cubin", "kernel.cu", status=None).stderr.splitlines()
    relayed = [f"warning: demo-sys@0.1.0: {line}" for line in raw]
    again = [f"  cargo:warning={line}" for line in raw]
    text = "\n".join(["warning: unused import: `std::io`", *relayed, "  --- stdout", *again])
    found = diagnostics.parse(text, str(project.root))
    (error,) = errors(found)
    assert (error.file, error.line, error.column) == (str(project.root / "kernel.cu"), 2, 49)
    assert [each.severity for each in found].count("warning") == 1
    assert found[0].message == "warning: unused import: `std::io`"


def test_unparsed_output_is_shown_and_stays_text(project):
    project.cmake("add_custom_target(go ALL COMMAND ${CMAKE_SOURCE_DIR}/go.sh)", "NONE")
    project.write({"go.sh": "#!/bin/sh\nprintf 'same\\nsame\\n\\033]0;x\\007\\377\\n'\nexit 3\n"})
    stderr = project.buildkit("build", status=1).stderr
    assert "same\nsame\n\\x1b]0;x\\x07" in stderr and "\x1b" not in stderr
    assert "exited with status 3" in stderr


def test_a_cmake_error_keeps_its_place_and_words(project):
    project.cmake("add_executable(app nowhere.c)")
    tail = project.buildkit("build", status=1).stderr.splitlines()[-10:]
    assert "CMakeLists.txt:3: error: Cannot find source file:" in "\n".join(tail)
    assert any("nowhere.c" in line for line in tail)


def test_the_trace_has_every_step_and_no_overlap_in_a_lane(hello):
    hello.build("--trace", "trace.json", "-j2")
    entries = json.loads((hello.root / "trace.json").read_text())["traceEvents"]
    slices = [each for each in entries if each["ph"] == "X"]
    names = {"configure release", "compile main.c", "compile other.c", "link app"}
    assert {each["name"] for each in slices} == names
    ends = {}
    for each in slices:
        assert each["dur"] > 0 and each["ts"] >= ends.get(each["tid"], 0)
        ends[each["tid"]] = each["ts"] + each["dur"]
    hello.edit("main.c", "VALUE", "WRONG")
    hello.buildkit("build", "--trace", "trace.json", status=1)
    assert '"failed"' in (hello.root / "trace.json").read_text()
    assert "cannot write the trace" in hello.buildkit("build", "--trace", "no/t", status=2).stderr
