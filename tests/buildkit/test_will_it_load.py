"""What doctor says of a load, beside what the real loader and a real Python do."""

import random
import subprocess
import sys
import sysconfig

import pytest

from buildkit.binary import elf
from buildkit.binary.dynamic import Dynamic

MODULE = """\
#include <Python.h>
#include "c10.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext() { return CALL ? PyModule_Create(&definition) : nullptr; }
"""
SHARED = "g++ -shared -fPIC"


def sh(project, line, **options):
    return project.call("sh", "-ec", line, **options)


def alarms(project, *arguments, **options):
    found = project.json("doctor", *arguments, status=None, **options)["findings"]
    return {each["code"]: each for each in found if each["severity"] != "note"}


class Environment:
    """A virtual environment with a stand-in for torch, and an extension that has no rpath to it."""

    def __init__(self, project):
        self.project, self.prefix = project, project.root.with_name("env")
        project.call(sys.executable, "-m", "venv", "--without-pip", self.prefix)
        (self.packages,) = self.prefix.glob("lib/*/site-packages")
        self.lib = self.packages / "torch/lib"
        self.module = self.packages / ("ext" + sysconfig.get_config_var("EXT_SUFFIX"))
        load = f"import ctypes; ctypes.CDLL({str(self.lib / 'libc10.so')!r})\n"
        project.write({self.packages / "torch/__init__.py": load})
        self.record("torch-2.1.0", "torch/lib/libc10.so")
        self.record("ext-1", self.module.name)
        self.lib.mkdir()

    def record(self, name, file):
        self.project.write({self.packages / f"{name}.dist-info/RECORD": f"{file},,\n"})

    def install_torch(self, code, flags=""):
        self.project.write({"../c10.cpp": code})
        sh(
            self.project,
            f"{SHARED} ../c10.cpp -Wl,-soname,libc10.so -o {self.lib}/libc10.so {flags}",
        )

    def build(self, header, call, flags=""):
        self.project.write({"../ext.cpp": MODULE.replace("CALL", call), "../c10.h": header})
        where = f"-I{sysconfig.get_path('include')} -L{self.lib} -Wl,--no-as-needed -lc10"
        sh(self.project, f"{SHARED} ../ext.cpp {where} -o {self.module} {flags}")

    def failure(self):
        done = self.project.call(self.prefix / "bin/python", "-c", "import torch, ext", status=None)
        return done.stderr.strip().rpartition("\n")[2]


@pytest.fixture
def env(project):
    return Environment(project)


def test_an_extension_built_against_another_torch(project, env):
    env.install_torch("namespace c10 { int SetDevice(int) { return 1; } }")
    env.build("namespace c10 { int SetDevice(int); }", "c10::SetDevice(0)")
    assert env.failure() == "" and alarms(project, env.module) == alarms(project, env.prefix) == {}

    env.install_torch("namespace c10 { int SetDevice(char, bool) { return 1; } }")
    assert "undefined symbol" in env.failure()
    for asked in (env.module, env.prefix):
        finding = alarms(project, asked)["undefined-symbol"]
        for said in ("c10::SetDevice(int)", "libc10.so (torch 2.1.0)", "another version of torch"):
            assert said in finding["message"]
        assert finding["severity"] == "error" and finding["path"] == str(env.module)

    env.install_torch("namespace c10 { int GetDevice() { return 1; } }")
    assert (
        "libc10.so (torch 2.1.0) should"
        in alarms(project, env.module)["undefined-symbol"]["message"]
    )


def test_the_other_string_abi(project, env):
    declared = "#include <string>\nnamespace c10 { int check(const std::string&)%s }"
    env.install_torch(declared % "{ return 1; }", "-D_GLIBCXX_USE_CXX11_ABI=0")
    env.build(declared % ";", 'c10::check("")')
    assert "undefined symbol" in env.failure()
    finding = alarms(project, env.module)["undefined-symbol"]
    assert "string ABI" in finding["message"] and "CXX11_ABI=0" in finding["fix"]


def test_a_library_that_is_loaded_for_all_and_one_that_is_not(project, env):
    env.install_torch("")
    env.build('extern "C" int blas();', "blas()")
    project.write(
        {"../blas.c": "int blas(void) { return 1; }", env.packages / "blas/__init__.py": ""}
    )
    sh(project, f"cc -shared -fPIC ../blas.c -o {env.packages}/blas/libblas9.so")
    assert "libblas9.so has it" in alarms(project, env.module)["undefined-symbol"]["message"]
    load = "import ctypes; ctypes.CDLL(__path__[0] + '/libblas9.so', ctypes.RTLD_GLOBAL)"
    project.write({env.packages / "blas/__init__.py": load})
    project.call(env.prefix / "bin/python", "-c", "import blas, torch, ext")
    assert alarms(project, env.module) == {}


def runtime(project, major):
    project.write({"../rt.c": "int cudaFree(void* p) { return 0; }"})
    path = project.root.with_name(f"libcudart.so.{major}")
    sh(project, f"cc -shared -fPIC ../rt.c -Wl,-soname,{path.name} -o {path}")
    return f"-Wl,--no-as-needed {path} -Wl,-rpath,{path.parent}"


def test_an_extension_with_another_cuda_runtime_than_torch(project, env):
    env.install_torch("", runtime(project, 13))
    env.build("", "1", runtime(project, 13))
    assert alarms(project, env.module) == {}
    env.build("", "1", runtime(project, 12))
    said = alarms(project, env.module)["two-runtimes"]["message"]
    assert "libcudart.so.12 and libcudart.so.13" in said
    waits = "import torch, ext; print(flush=True); input()"
    with project.start(env.prefix / "bin/python", "-c", waits, stdin=subprocess.PIPE) as python:
        python.stdout.readline()
        assert "libcudart.so.12" in alarms(project, "--pid", python.pid)["two-runtimes"]["message"]


def test_a_newer_symbol_version_and_an_older_copy_that_wins(project):
    project.write(
        {
            "../lib.c": "int old(void) { return 0; } int new(void) { return 0; }",
            "../new/map": "GLIBCXX_3.4.9 { old; }; GLIBCXX_3.4.99 { new; };",
            "../old/map": "GLIBCXX_3.4.9 { global: old; local: *; };",
            "main.c": "int new(void); int main(void) { return new(); }",
        }
    )
    for each in ("../new", "../old"):
        sh(project, f"cc -shared ../lib.c -Wl,--version-script={each}/map -o {each}/libcxx.so")
    sh(project, "cc main.c -L../new -lcxx '-Wl,--enable-new-dtags,-rpath,$ORIGIN/../new' -o app")
    assert alarms(project) == {}
    old = {"LD_LIBRARY_PATH": project.root.with_name("old")}
    assert "GLIBCXX_3.4.99" in project.call("./app", env=old, status=1).stderr
    said = alarms(project, env=old)["missing-version"]["message"]
    assert "ends at GLIBCXX_3.4.9:" in said and "older copy" in said and "LD_LIBRARY_PATH" in said
    sh(project, "cp ../old/libcxx.so ../new/")
    finding = alarms(project)["missing-version"]
    assert "newer libcxx" in finding["message"] and finding["evidence"] == ["new@GLIBCXX_3.4.99"]


def test_needs_are_followed_down_with_the_programs_rpath(project):
    project.write(
        {
            "../lib/low.c": "int low = 0;",
            "../lib/mid.c": "extern int low, idle(); int mid(void) { return low && idle(); }",
            "main.c": "int mid(void); int main(void) { return mid(); }",
        }
    )
    sh(project, "cd ../lib; cc -shared -fPIC low.c -o liblow.so")
    sh(project, "cd ../lib; cc -shared -fPIC mid.c -L. -llow -Wl,-z,lazy -o libmid.so")
    link = "cc main.c -L../lib -lmid '-Wl,--allow-shlib-undefined,-rpath,$ORIGIN/../lib' -o app"
    sh(project, link + " -Wl,--enable-new-dtags")
    project.call("./app", status=127)
    assert "libmid.so needs liblow.so" in alarms(project)["missing-library"]["message"]
    sh(project, link + " -Wl,--disable-new-dtags; ./app")
    assert alarms(project) == {}
    sh(project, "cd ../lib; cc -shared -fPIC -Dlow=other low.c -o liblow.so")
    project.call("./app", status=127)
    assert "liblow.so should have it" in alarms(project)["undefined-symbol"]["message"]


def test_a_plugin_may_call_its_program(project):
    project.write({"host.c": "int api(void) { return 0; } int main(void) {}"})
    project.write({"plugin.c": "int api(void); int start(void) { return api(); }"})
    sh(project, "cc -rdynamic host.c -o host; cc -shared -fPIC plugin.c -o plugin.so")
    assert alarms(project) == alarms(project, "plugin.so") == {}


def test_the_stub_driver_by_its_folder_or_its_code(project):
    project.write({"../stubs/stub.c": "int cuInit(unsigned flags) { return RESULT; }"})
    project.write({"main.c": "int cuInit(unsigned); int main(void) { return cuInit(0); }"})
    make = "cc -shared -fPIC ../stubs/stub.c -Wl,-soname,libcuda.so.1"
    sh(project, f"{make} -DRESULT=34 -o ../stubs/libcuda.so.1; mkdir ../lib")
    sh(project, "cc main.c ../stubs/libcuda.so.1 '-Wl,-rpath,$ORIGIN/../stubs' -o app")
    assert "rpath" in alarms(project)["stub-driver"]["fix"]
    copied = {"LD_LIBRARY_PATH": project.root.with_name("lib")}
    sh(project, "cc main.c ../stubs/libcuda.so.1 -o app; cp ../stubs/libcuda.so.1 ../lib")
    assert "LD_LIBRARY_PATH" in alarms(project, env=copied)["stub-driver"]["fix"]
    sh(project, f"{make} -DRESULT=0 -o ../lib/libcuda.so.1")
    assert alarms(project, env=copied) == {}


TUNE = """#include <stdio.h>
#include <vector>
inline __attribute__((noipa)) %s
"""
CALLS = 'double tune(int n) { std::vector<int> v(n); printf("%s", "a"); return v.size() * 1.5; }'


@pytest.mark.parametrize(
    ("first", "second", "flags", "clashes"),
    [
        ("int tune(int) { return 128; }", "int tune(int) { return 256; }", ("-O0", "-O0"), True),
        ("int tune(int) { return N; }", "int tune(int) { return N; }", ("-O2", "-O2"), True),
        (CALLS, CALLS.replace("1.5", "1.25"), ("-O2", "-O2"), True),
        (CALLS, CALLS, ("-O0", "-O0"), False),
        (CALLS, CALLS, ("-O0", "-O2"), False),
        (CALLS, CALLS.replace("1.5", "2.5"), ("-O0", "-O0 -fvisibility-inlines-hidden"), False),
    ],
    ids=["constant", "macro", "optimised", "same", "other flags", "hidden"],
)
def test_one_inline_function_with_two_bodies(project, first, second, flags, clashes):
    for n, (name, body) in enumerate((("one", first), ("two", second))):
        padding = f'const char* more_{name}() {{ return "{name * (1 + 9 * n)}"; }}\n'
        user = f'#include "tune.h"\n{padding}double {name}() {{ return tune(1); }}\n'
        project.write({f"{name}/tune.h": TUNE % body, f"{name}/lib.cpp": user})
        options = *SHARED.split(), *flags[n].split(), f"-DN={n + 1}"
        project.launch(*options, f"{name}/lib.cpp", "-o", f"lib{name}.so")
    project.write({"main.cpp": "double one(), two();\nint main() { return one() != two(); }\n"})
    project.launch("g++", "main.cpp", "-L.", "-lone", "-ltwo", "-Wl,-rpath,$ORIGIN", "-o", "app")
    found = alarms(project)
    assert list(found) == ["inline-clash"] * clashes
    if clashes:
        project.call("./app")  # Both got one answer.
        assert "tune(int) differently; both use libone.so's" in found["inline-clash"]["message"]


def test_real_numpy_raises_no_alarm(project):
    numpy = pytest.importorskip("numpy")
    assert set(alarms(project, numpy._core._multiarray_umath.__file__)) <= {"no-cuda"}


def test_damaged_tables_are_refused_or_read(project):
    project.write(
        {"a.c": "#include <stdio.h>\nint f(void) { return puts(0); }", "map": "V1 { f; };"}
    )
    sh(project, "cc -shared -fPIC a.c -Wl,--version-script=map -o a.so")
    whole, chance, refused = (project.root / "a.so").read_bytes(), random.Random(1), 0
    assert [s.version[:6] for s in Dynamic(elf.Elf(whole)).imports(True)] == ["GLIBC_"]
    tables = [
        s for s in elf.Elf(whole).sections if s.name.startswith((".gnu.ver", ".dyn", ".rela"))
    ]
    for _ in range(2000):
        data, table = bytearray(whole), chance.choice(tables)
        data[table.offset + chance.randrange(table.size)] = chance.randrange(256)
        try:
            read = Dynamic(elf.Elf(bytes(data)))
            assert len(read.imports(True)) <= len(read.symbols) >= len(read.exports)
            assert len(read.slots) < 20 and len(read.needed_versions) < 20
        except elf.FormatError:
            refused += 1
    assert 0 < refused < 1000
