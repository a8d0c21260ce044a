"""`buildkit check` with real nvcc."""

import pytest

from tests.hooks.repository import start_repository

KERNEL = '#include "f.cuh"\n__global__ void k(float* x) { *x = f(*x); }\n'


def test_check_runs_both_front_ends_on_what_changed(project, nvcc):
    project.cmake("add_library(k STATIC a.cu b.cu c.cpp)", "CXX CUDA")
    good = "inline __device__ float f(float x) { return x; }\n"
    project.write({"a.cu": KERNEL, "f.cuh": good, "b.cu": "int b;\n", "c.cpp": "int c;\n"})
    result = project.json("check")
    assert (result["cuda"]["checked"], result["host"]["checked"]) == (["a.cu", "b.cu"], ["c.cpp"])
    assert not list((project.root / ".buildkit").glob("*/CMakeFiles/k.dir/*.o"))
    assert "checked 0 CUDA units (2 unchanged)" in project.buildkit("check").stdout

    # nvcc's own -fdevice-syntax-only lets this one through.
    project.write({"f.cuh": good.replace("__device__ ", "")})
    stderr = project.buildkit("check", status=1).stderr
    assert "cannot check a.cu (device pass" in stderr and "calling a __host__ function" in stderr
    project.write({"f.cuh": good + "#ifndef __CUDA_ARCH__\nint bad = nothing;\n#endif\n"})
    failure = project.json("check", status=1)
    assert [each["failed_pass"] for each in failure["diagnostics"]] == ["host"]
    project.write({"f.cuh": good + "\n"})
    assert "checked 1 CUDA unit (1 unchanged)" in project.buildkit("check").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["-G", "-rdc=true -dlto", "-lineinfo --keep -Werror all-warnings"]
)
def test_check_copes_with_flags_that_change_the_passes(project, nvcc, flags):
    project.cmake(
        "add_library(k OBJECT a.cu)\n"
        f'target_compile_options(k PRIVATE "SHELL:{flags} -arch=sm_80")\n'
        "set_target_properties(k PROPERTIES CUDA_ARCHITECTURES OFF)",
        "CUDA",
    )
    project.write({"a.cu": KERNEL, "f.cuh": "inline __device__ float f(float x) { return x; }\n"})
    assert project.json("check")["cuda"]["checked"] == ["a.cu"]
    project.edit("f.cuh", "__device__ ", "")
    assert "calling a __host__ function" in project.buildkit("check", status=1).stderr


def test_check_fails_if_it_could_check_no_cuda(hello):
    assert "checked 0 CUDA units and 2 host units" in hello.buildkit("check").stdout
    hello.write({"gpu/kernel.cu": KERNEL})
    stderr = hello.buildkit("check", status=1, env={"CUDACXX": "OFF"}).stderr
    assert "gpu/kernel.cu" in stderr and "no nvcc" in stderr


def test_check_generates_headers_first_and_trusts_a_build(project):
    project.cmake(
        "add_custom_command(OUTPUT n.h COMMAND cp ${CMAKE_SOURCE_DIR}/n.in n.h)\n"
        "add_executable(app main.c n.h)\n"
        "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})"
    )
    project.write({"n.in": "#define N 0\n", "main.c": '#include "n.h"\nint main() { return N; }\n'})
    assert project.json("check")["host"]["checked"] == ["main.c"]
    project.write({"n.in": "\n"})
    assert "main.c:2" in project.buildkit("check", status=1).stderr
    project.write({"n.in": "#define N 1\n"})
    assert project.build()["compiled"] == ["main.c"]
    assert project.json("check")["host"] == {"checked": [], "unchanged": ["main.c"], "skipped": []}


def test_check_why_and_the_hook_cover_a_project_that_make_builds(project, nvcc):
    project.write(
        {
            "Makefile": f"a.o: a.cu\n\t{nvcc} -c a.cu -o a.o\n",
            "a.cu": KERNEL,
            "f.cuh": "inline __device__ float f(float x) { return x; }\n",
        }
    )
    start_repository(project)
    assert "buildkit run -- " in project.buildkit("check", status=2).stderr
    project.buildkit("run", "--", "make")
    assert "checked 0 CUDA units (1 unchanged)" in project.buildkit("check").stdout
    project.edit("f.cuh", "__device__ ", "")
    assert "a.cu: f.cuh changed" in project.buildkit("why").stdout
    assert project.json("why", "f.cuh")["units"] == ["a.cu"]
    assert "calling a __host__ function" in project.buildkit("check", status=1).stderr
    project.edit("f.cuh", "inline ", "static __device__ ")
    project.call("git", "add", "f.cuh")
    assert "f.cuh is staged as no build" in project.buildkit("hook", "run", status=1).stderr
    assert "checked 1 CUDA unit " in project.buildkit("check").stdout
    project.buildkit("hook", "run")
