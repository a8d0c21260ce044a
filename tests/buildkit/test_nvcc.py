"""Real nvcc: its passes, its toolkit, and the object that it would have written by itself."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import buildkit
from buildkit.binary import elf, notes
from buildkit.compile import command as commands
from buildkit.compile import depfiles, reproducible
from buildkit.compile.nvcc import same_kernels
from buildkit.compile.runner import Runner
from buildkit.project.layout import Layout
from buildkit.store.projects import Project
from buildkit.store.store import Store

SM_80 = ("-gencode", "arch=compute_80,code=sm_80")
SM_90 = ("-gencode", "arch=compute_90,code=[sm_90,compute_90]")
KERNEL = """#ifndef __CUDA_ARCH__
#include "host.h"
#elif __CUDA_ARCH__ >= 900
#include "hopper.h"
#else
#define DEVICE 1
#endif
namespace {
__global__ void kernel(int* p) {
#ifdef __CUDA_ARCH__
  *p = DEVICE;
#endif
}
}
int launch() {
  kernel<<<1, 1>>>(nullptr);
#ifndef __CUDA_ARCH__
  return HOST;
#endif
}
"""
HEAVY = """#include <cstdio>
template <int N> __global__ void square(const float* a, float* c) {
  float x[N * N];
#pragma unroll
  for (int i = 0; i < N * N; ++i) x[i] = a[threadIdx.x + i];
#pragma unroll
  for (int i = 0; i < N * N * N; ++i) c[i / N] += x[i / N / N * N + i % N] * x[i % (N * N)];
}
void run(float* p) {
  // here
  square<13><<<1, 1>>>(p, p);
  square<14><<<1, 1>>>(p, p);
}
__global__ void last(int* p) { *p = 7; }
"""


def compile_unit(project, nvcc, *flags, **options):
    """Compiles k.cu through the launcher. `ran` lists the cached passes that really ran."""
    events = project.root.with_name("events")
    project.env["BUILDKIT_EVENTS"] = str(events)
    project.launch(nvcc, *flags, "-c", "k.cu", "-o", "k.o", **options)
    event = json.loads(events.read_text().splitlines()[-1])
    ran = [name for name, _, _, stored in event["passes"] if not stored]
    cached = [n for n in ran if n.startswith(("device", "ptxas")) and "preprocess" not in n]
    return event | {"ran": sorted(cached)}


def sections(path):
    binary = elf.Elf(Path(path).read_bytes())
    ours = (notes.SECTION, ".shstrtab")
    return [(s.name, binary.contents(s)) for s in binary.sections if s.name not in ours]


def assert_equals_plain_nvcc(project, nvcc, *flags):
    ours = sections(project.root / "k.o")
    command = commands.parse([nvcc, *flags, "-c", "k.cu", "-o", "k.o"], str(project.root))
    layout = Layout(str(project.root))
    runner = Runner(Project(layout.root, Store(str(project.store))), layout, project.env)
    added = reproducible.flags_for(command, layout, runner.compilers.of(command))
    project.call(nvcc, *added, *command.given)
    assert ours == sections(project.root / "k.o")


@pytest.fixture
def kernel(project):
    project.write({"k.cu": KERNEL, "host.h": "#define HOST 1\n", "hopper.h": "#define DEVICE 2\n"})
    return project


@pytest.fixture
def toolkit(project, nvcc, tmp_path):
    """A copy of the toolkit, made of links, that a test may change."""
    steps = project.call(nvcc, "--dryrun", "-x", "cu", "-c", os.devnull).stderr
    real, copy = Path(steps.partition("_HERE_=")[2].partition("\n")[0]).parent, tmp_path / "toolkit"
    for folder in ("bin", "nvvm/lib64"):
        (copy / folder).mkdir(parents=True)
    shutil.copy(real / "bin/nvcc", copy / "bin")
    for path in [*real.glob("*"), *real.glob("bin/*"), *real.glob("nvvm/*")]:
        if not (copy / path.relative_to(real)).exists():
            (copy / path.relative_to(real)).symlink_to(path)
    # Device LTO needs this, and NVIDIA's wheels keep it where nvlink does not look.
    (copy / "nvvm/lib64/libnvvm.so").symlink_to(next(real.rglob("libnvvm.so*")))
    return copy


def test_each_pass_runs_only_for_what_it_sees(kernel, nvcc):
    assert compile_unit(kernel, nvcc, *SM_80)["ran"] == ["device compute_80", "ptxas sm_80"]
    both = (*SM_80, *SM_90, "-MD", "-g")
    assert compile_unit(kernel, nvcc, *SM_80, *SM_90)["ran"] == ["device compute_90", "ptxas sm_90"]
    assert kernel.json("inspect", "k.o")["archs"] == ["sm_80", "sm_90", "compute_90"]

    kernel.edit("hopper.h", "2", "3")
    assert compile_unit(kernel, nvcc, *SM_80)["outcome"] == "hit"
    assert compile_unit(kernel, nvcc, *SM_80, *SM_90)["ran"] == ["device compute_90", "ptxas sm_90"]
    before = sections(kernel.root / "k.o")
    kernel.edit("host.h", "1", "2")
    assert compile_unit(kernel, nvcc, *SM_80, *SM_90)["ran"] == []
    assert sections(kernel.root / "k.o") != before

    compile_unit(kernel, nvcc, *both)
    assert sorted(os.listdir(kernel.root)) == ["hopper.h", "host.h", "k.cu", "k.d", "k.o"]
    ours = depfiles.prerequisites((kernel.root / "k.d").read_text())
    assert_equals_plain_nvcc(kernel, nvcc, *both)
    assert set(ours) == set(depfiles.prerequisites((kernel.root / "k.d").read_text()))


def test_a_host_edit_skips_the_optimiser_only_if_the_kernels_are_the_same(project, nvcc):
    project.write({"k.cu": HEAVY})
    compile_unit(project, nvcc, *SM_90)
    project.edit("k.cu", "// here", 'printf("before\\n");\n  printf("%p\\n", p);\n  // here')
    assert compile_unit(project, nvcc, *SM_90)["ran"] == []
    assert_equals_plain_nvcc(project, nvcc, *SM_90)

    project.edit("k.cu", "// here", "square<2><<<1, 1>>>(p, p);")
    assert compile_unit(project, nvcc, *SM_90)["ran"] == ["device compute_90", "ptxas sm_90"]


MIXED = """#include <cassert>
#include <cstdio>
struct Pair { int first; int second; };
enum Mode { kLow = 1 };
constexpr int kThreads = 64;
__constant__ int table[2] = {1, 2};
static __device__ int hidden = 5;
template <int N> __global__ void fill(int* p) { *p = N; }
template <class F> __global__ void apply(F f, int* p) { *p = f(); }
__global__ void __launch_bounds__(kThreads) kernel(Pair* p) { p->second = table[p->first] + kLow; }
void run(int* p) {
  // start
  fill<1><<<1, 1>>>(p);
}
"""
# Each edit is made to the text that the one before it left. True: the old PTX must be reused.
EDITS = [
    ("// start", 'printf("%p\\n", p);\n\n  // start', True),
    ("#include <cstdio>", "#include <chrono>\n#include <cstdio>", True),
    ("// start", "auto t = std::chrono::steady_clock::now();\n(void)t;  // start", True),
    ("fill<1>", "fill<2>", False),
    ("{1, 2}", "{1, 3}", False),
    ("kThreads = 64", "kThreads = 32", False),
    ("kLow = 1", "kLow = 2", False),
    ("int first;", "long first;", False),
    ("// start", "cudaMemcpyToSymbol(hidden, p, 4);  // start", None),
    ("// start", "apply<<<1, 1>>>([] __device__() { return 3; }, p);  // start", False),
    ("return 3", "return 4", False),
    ("apply<<<", "(void)[] __device__() { return 0; }; apply<<<", False),  # It is renumbered.
    ("*p = N;", "assert(p); *p = N;", False),
    ("struct Pair", "\nstruct Pair", False),  # The assertion's line number moves.
]


@pytest.mark.slow
def test_the_object_is_nvccs_whether_or_not_the_optimiser_ran(project, nvcc, monkeypatch):
    monkeypatch.setattr(same_kernels, "_WORTH_ASKING", 0)
    root, store = str(project.root), Store(str(project.store))
    store.create()
    runner = Runner(Project(root, store), Layout(root), project.env)
    project.write({"k.cu": MIXED})
    flags = ["-arch=sm_80", "--extended-lambda", "-w", "-g", "-c", "k.cu", "-o", "k.o"]
    command = commands.parse([nvcc, *flags], root)
    added = reproducible.flags_for(command, runner.layout, runner.compilers.of(command))
    runner.run(command)
    for old, new, must_reuse in EDITS:
        project.edit("k.cu", old, new)
        event = runner.run(command).event
        assert event.succeeded, event.stderr
        reused = next(stored for name, *_, stored in event.passes if name == "device compute_80")
        assert must_reuse in (None, reused), new
        ours = sections(project.root / "k.o")
        project.call(nvcc, *added, *flags)
        assert ours == sections(project.root / "k.o"), new


def test_an_edit_that_changes_the_module_id_gives_nvccs_own_object(kernel, nvcc):
    compile_unit(kernel, nvcc, *SM_80, "-rdc=true")
    kernel.edit("k.cu", "launch", "renamed")
    compile_unit(kernel, nvcc, *SM_80, "-rdc=true")
    assert_equals_plain_nvcc(kernel, nvcc, *SM_80, "-rdc=true")


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("#ifndef __CUDA_ARCH__\nint x;\n#endif\nint f() { return x; }\n", "device compute_80"),
        ("#ifdef __CUDA_ARCH__\nint x;\n#endif\nint f() { return x; }\n", "host"),
        ('__global__ void k() { asm volatile("nonsense;"); }\n', "ptxas sm_80"),
    ],
)
def test_the_pass_that_failed_is_named(project, nvcc, text, failed):
    project.write({"k.cu": text})
    event = compile_unit(project, nvcc, *SM_80, status=None)
    assert (event["outcome"], event["failed_pass"]) == ("failed", failed)
    assert "error" in event["stdout"] + event["stderr"]
    assert os.listdir(project.root) == ["k.cu"]


def test_nvccs_variables_options_files_and_tools_are_inputs(project, toolkit, tmp_path):
    project.write({"k.cu": "__global__ void k(int* p) { *p = A + B; }\n", "options": "-DA=1"})
    (tmp_path / "alias").symlink_to(toolkit)

    def compiled(b=1, through="toolkit"):
        flags = (*SM_80, "--options-file", "options")
        env = {"NVCC_APPEND_FLAGS": f"-DB={b}"}
        event = compile_unit(project, tmp_path / through / "bin/nvcc", *flags, env=env)
        return event["ran"] if event["outcome"] == "ran" else "hit"

    everything = ["device compute_80", "ptxas sm_80"]
    assert [compiled(), compiled(through="alias"), compiled(b=2)] == [everything, "hit", everything]
    project.edit("options", "1", "5")
    assert compiled() == everything
    real = (toolkit / "bin/ptxas").resolve()
    (toolkit / "bin/ptxas").unlink()
    project.write({"../toolkit/bin/ptxas": f'#!/bin/sh\nexec {real} -O0 "$@"\n'})
    assert compiled() == ["ptxas sm_80"]


def test_a_wrapper_that_does_work_of_its_own_runs_whole(kernel, nvcc):
    kernel.write({"../bin/nvcc": f'#!/bin/sh\nexport CPATH=/none\n{nvcc} "$@"\n'})
    wrapper = kernel.root.with_name("bin") / "nvcc"
    assert compile_unit(kernel, wrapper, *SM_80)["passes"] == []
    assert compile_unit(kernel, wrapper, *SM_80)["outcome"] == "hit"
    kernel.edit("host.h", "1", "2")
    assert compile_unit(kernel, wrapper, *SM_80)["outcome"] == "ran"


def test_with_the_launcher_on_the_host_compiler_too_there_is_one_step(kernel, nvcc):
    launcher = Path(buildkit.__file__).with_name("launcher.py")
    shim = f'#!/bin/sh\nexec {sys.executable} -IS {launcher} {shutil.which("g++")} "$@"\n'
    kernel.write({"../bin/g++": shim})
    for _ in range(2):
        compile_unit(kernel, nvcc, *SM_80, "-ccbin", kernel.root.with_name("bin") / "g++")
    events = kernel.root.with_name("events").read_text().splitlines()
    assert [json.loads(line)["outcome"] for line in events] == ["ran", "hit"]


def test_native_rests_on_the_gpus_present(kernel, nvcc):
    assert "host:gpu" in compile_unit(kernel, nvcc, "-arch=native")["system"]


def test_a_link_by_nvcc_is_the_same_bytes_each_time(project, toolkit):
    project.write({"k.cu": "__global__ void kernel() {}\nint main() {}\n"})
    for each in (project, clone := project.clone("clone", project.store.with_name("empty"))):
        each.launch(toolkit / "bin/nvcc", f"-L{toolkit}/lib", "-g", "k.cu", "-o", "app")
    assert (project.root / "app").read_bytes() == (clone.root / "app").read_bytes()
    assert sorted(os.listdir(project.root)) == ["app", "k.cu"]


def test_line_information_ties_an_object_to_its_folder(kernel, nvcc):
    compile_unit(kernel, nvcc, *SM_80, "-lineinfo")
    clone = kernel.clone("clone")
    assert compile_unit(clone, nvcc, *SM_80, "-lineinfo")["outcome"] == "ran"
    assert_equals_plain_nvcc(clone, nvcc, *SM_80, "-lineinfo")


SEPARABLE = """
add_executable(app main.cu part.cu)
set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
"""


@pytest.fixture
def separable(project):
    project.cmake(SEPARABLE, "CUDA")
    project.write(
        {
            "main.cu": "#include <cstdio>\n__host__ __device__ int part();\n"
            "static __global__ void kernel(int* p) { *p = part(); }\n"
            'int main(int n, char**) { if (n > 1) kernel<<<1, 1>>>(0); printf("%d", part()); }\n',
            "part.cu": '#include "inner.cu"\n',
            "inner.cu": "__host__ __device__ int part() { return 1; }\n",
        }
    )
    return project


def test_a_cuda_project_with_relocatable_device_code(separable, nvcc):
    done = separable.buildkit("build", "--arch", "sm_86")
    assert "sm_86" in done.stdout.splitlines()[-1]
    separable.edit("inner.cu", "1", "2")
    doctor = separable.buildkit("doctor", status=1)
    assert "inner.cu" in doctor.stdout
    built = separable.build("--arch", "8.6")
    assert built["compiled"] == ["part.cu"]
    assert separable.call(built["paths"]["app"]).stdout == "2"
    inspected = separable.json("inspect", built["paths"]["app"])
    assert "sm_86" in inspected["archs"] and "nvcc" in str(inspected["toolchain"])


@pytest.mark.slow
def test_cuda_builds_are_the_same_bytes_in_any_folder(separable, nvcc):
    options = ("--profile", "relwithdebinfo")
    first = separable.build("--arch", "80", *options)
    second = separable.build("--arch", "90", *options)
    assert "sm_90" in separable.json("inspect", second["paths"]["app"])["archs"]
    third = separable.build("--arch", "80", *options)
    assert (third["artifacts"], third["compiled"]) == (first["artifacts"], [])

    alone = separable.clone("an other é", separable.store.with_name("empty"))
    alone = alone.build("--arch", "80", *options)
    assert Path(alone["paths"]["app"]).read_bytes() == Path(first["paths"]["app"]).read_bytes()


@pytest.mark.slow
def test_device_link_time_optimisation(separable, toolkit):
    separable.env["CUDACXX"] = str(toolkit / "bin/nvcc")
    options = ("--arch", "80", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
    assert separable.output(*options) == "1"
    separable.edit("inner.cu", "1", "2")
    assert separable.output(*options) == "2"
    assert separable.json("verify", *options)["identical"]


def test_what_nvcc_cannot_take_is_refused_early_in_one_message(separable, nvcc):
    gcc = (
        '#!/bin/sh\n[ "$1" = -dumpfullversion ] && exec echo 99.1.0\n'
        f'exec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n'
    )
    separable.write({"g++-99": gcc})
    env = {"CUDAHOSTCXX": separable.root / "g++-99"}
    stderr = separable.buildkit("build", "--arch", "35", status=2, env=env).stderr
    assert stderr.count("error:") == 1 and "configure" not in stderr
    for said in ("architecture 35", "99.1.0", "later than", "CUDAHOSTCXX", "--arch"):
        assert said in stderr


def test_with_no_nvcc_the_last_line_says_so_and_asking_for_cuda_is_an_error(hello):
    with (hello.root / "CMakeLists.txt").open("a") as listing:
        listing.write(
            "include(CheckLanguage)\ncheck_language(CUDA)\n"
            'if(CMAKE_CUDA_COMPILER)\nmessage(FATAL_ERROR "found")\nendif()\n'
        )
    hello.env["CUDACXX"] = "OFF"
    for _ in range(2):
        assert "no CUDA was compiled" in hello.buildkit("build").stdout.splitlines()[-1]
    assert "no nvcc" in hello.buildkit("build", "--arch", "80", status=2).stderr
    hello.cmake("", "CUDA")
    assert "needs nvcc" in hello.buildkit("build", status=2).stderr


@pytest.mark.gpu
def test_the_default_architecture_is_the_gpus_and_runs_there(separable, nvcc):
    separable.write(
        {
            "main.cu": "#include <cstdio>\n__host__ __device__ int part();\n__managed__ int out;\n"
            "__global__ void kernel() { out = part() + 1; }\n"
            'int main() { kernel<<<1, 1>>>(); cudaDeviceSynchronize(); printf("%d", out); }\n'
        }
    )
    assert "no GPU" not in separable.build()["stderr"]
    assert separable.output() == "2"
    assert "configure" not in separable.build()["stderr"]
