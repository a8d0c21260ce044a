"""Against a real service: what is compiled elsewhere is what would be compiled here."""

import json
import os
import shutil
from pathlib import Path

import pytest

from buildkit.store.store import Store
from tests.buildkit.conftest import PACKAGE
from tests.buildkit.executor.support import LOCAL, compile_afresh, here_and_there
from tests.buildkit.remote_keys import key_pair
from tests.buildkit.remote_servers import another_machine, warnings

HOST = {
    "src/a.cpp": """#include <cassert>
#include "a.h"
#define TWICE(x) ((x) + (x))
namespace { struct Start { Start() { asm volatile(""); } } start; }
int f(int* v) { assert(v); return TWICE(v[0])    + g() + __COUNTER__ + VALUE; }
const char* name() { return __FILE__ + __LINE__ % 2; }
""",
    "src/a.h": "static inline int g() {   return __LINE__; }\n",
}
KERNEL = {
    "src/k.cu": """#include <cassert>
#include "h.cuh"
static __global__ void k(float* p) { assert(p); *p = h(*p); }
namespace { __device__ int count; }
void go(float* p) { k<<<1, 1>>>(p); cudaMemcpyToSymbol(count, p, 4); }
""",
    "src/h.cuh": "inline __device__ float h(float x) { return x * x + sinf(x); }\n",
}


@pytest.mark.parametrize(
    "flags",
    [
        "-O2 -Wall -Wpedantic -Werror -MMD -MP src/a.cpp",
        "-O2 -g -Isrc -MD -MT goal -MF a.deps {root}/src/a.cpp -o out.o",
        "-gdwarf-4 -fPIC -pipe -march=native -include stddef.h -Wa,--noexecstack src/a.cpp -oout.o",
    ],
)
def test_a_host_unit(client, flags):
    client.write(HOST)
    command = ["g++", "-DVALUE=1", "-c", *flags.format(root=client.root).split()]
    here, there = here_and_there(client, command)
    assert there.remote == ["compile"] and there.said == here.said == ""
    assert here.sources.items() - there.sources.items() <= {("kind:.", "folder")}


TRAPS = {
    "pop_macro": (
        '#define A 1\n#pragma push_macro("A")\n#undef A\n#pragma pop_macro("A")\n'
        "enum { E = 5 };\nint f(int A_) { return A; }\n",
        "",
        True,
    ),
    "openmp": ("void g(void);\nvoid f(void) {\n#pragma omp parallel\ng();\n}\n", "-fopenmp", True),
    "incbin": ('__asm__(".inc" "bin \\"b/value.h\\"");\n', "", True),
    "target": ('#pragma GCC target("avx2")\n#ifdef __AVX2__\nint wide;\n#endif\n', "", False),
    "builtin file": ("const char* f(void) { return __builtin_FILE(); }\n", "", True),
    "late include": ('int a;\n#include "b/empty.h"\n', "", True),
    "late include, listed": ('int a;\n#include "b/empty.h"\n', "-MD -x c", True),
    "forced include": ('int a;\n#include "b/empty.h"\n', "-include stddef.h", True),
    "early include": ('#define A\n#include "b/empty.h"\n', "", True),
    "stack usage": ("void f(void) {}\n", "-fstack-usage", False),
    "sanitizer": ("int table[3];\n", "-fsanitize=address", False),
    "macros": ("#define A 1\nint a;\n", "-g3", False),
}


@pytest.mark.parametrize("name", TRAPS)
def test_what_preprocessed_text_would_get_wrong(client, name):
    text, flags, travels = TRAPS[name]
    client.write({"t.c": text, "b/value.h": "data", "b/empty.h": ""})
    _, there = here_and_there(client, ["gcc", "-Ib", *flags.split(), "-c", client.root / "t.c"])
    assert bool(there.remote) == travels and not there.warnings


def test_a_precompiled_header_stays_here(client):
    client.write({"p.h": "enum { A };\n", "t.c": '#include "p.h"\nint a = A;\n'})
    client.call("gcc", "p.h")
    assert not here_and_there(client, ["gcc", "-c", "t.c"])[1].remote


def test_messages_name_the_checkout(client):
    client.write(
        {"w.c": "int f(void) { int unused; return 0; }\n", "e.c": "int f(void) { oops }\n"}
    )
    here, there = here_and_there(client, ["gcc", "-Wall", "-c", client.root / "w.c"])
    (line,) = warnings(there.said)
    assert there.remote and line.split(": ")[0] == warnings(here.said)[0].split(": ")[0]
    here, there = (compile_afresh(client, ["gcc", "-c", "e.c"], e, status=1) for e in (LOCAL, {}))
    assert there.said == here.said and "oops" in there.said and not there.remote


@pytest.mark.parametrize("flags", ["-O1 -Wpedantic", "-g"])
def test_the_standard_library_adds_no_warning_and_hides_none(client, flags):
    text = """#include <type_traits>
#include <cstdint>
#define TWO a++; a++
namespace { struct Hidden {}; }
struct Shown { Hidden field; };
int f(int a) { if (a) TWO; return a + (' ' < '"'); }
"""
    client.write({"w.cpp": text})
    here, there = here_and_there(client, ["g++", "-Wall", *flags.split(), "-c", "w.cpp"])
    assert there.remote and warnings(there.said) == warnings(here.said)
    assert len(warnings(here.said)) == 1


@pytest.mark.parametrize(
    ("flags", "passes"),
    [
        ("-O2 -MD -Isrc -arch=sm_80 {root}/src/k.cu -o {root}/k.o", 4),
        ("-g -lineinfo -rdc=true -arch=sm_80 src/k.cu -o k.o", 3),  # ptxas looks at the sources.
    ],
)
def test_a_cuda_unit(client, nvcc, flags, passes):
    client.write(KERNEL)
    here, there = here_and_there(client, [nvcc, "-c", *flags.format(root=client.root).split()])
    assert len(there.remote) == passes and there.said == here.said


def test_a_make_project(client, nvcc):
    shutil.copytree(PACKAGE.parent / "docs/examples/make", client.root, dirs_exist_ok=True)
    client.env["PATH"] += f":{Path(nvcc).parent}"
    client.env["LDFLAGS"] = f"-L{Path(nvcc).resolve().parents[1]}/lib"
    machines = client, another_machine(client, **LOCAL)
    there, here = (
        json.loads(m.buildkit("run", "--json", "--", "make", "-j8").stdout) for m in machines
    )
    assert (there["remote_passes"], here["remote_passes"]) == (5, 0)
    for ours, theirs in zip(here["programs"], there["programs"], strict=True):
        assert ours["fingerprint"] == theirs["fingerprint"] and theirs["state"] == "fresh"
        assert Path(ours["path"]).read_bytes() == Path(theirs["path"]).read_bytes()
    assert here["programs"]
    assert "0 compiled, 0 from" in client.buildkit("run", "--", "make", "-j8", env=LOCAL).stderr


@pytest.mark.slow
def test_the_prover(client, nvcc):
    """The local build comes from the store that `tests/run.sh` has filled."""
    for name in ("csrc", "buildkit/include"):
        ignored = shutil.ignore_patterns("target")
        shutil.copytree(PACKAGE.parent / name, client.root / name, ignore=ignored)
    shutil.copy(PACKAGE.parent / "pyproject.toml", client.root)
    options = ["-D", "GROTH16_WERROR=ON"] if os.environ.get("CI") == "true" else []
    usual = client.clone("usual", Store().folder)
    client.env["BUILDKIT_EXECUTOR_JOBS"] = "16"  # As many as the service has workers.

    def build(machine, env, *jobs):
        process = machine.start("buildkit", "build", "--json", *jobs, *options, env=env)
        stdout, stderr = process.communicate()
        assert process.returncode == 0 and not warnings(stderr), stderr
        return json.loads(stdout)

    there, here = build(client, {}, "-j1"), build(usual, LOCAL)
    assert there["remote_passes"] > len(there["compiled"]) > 50
    for ours, theirs in zip(here["artifacts"], there["artifacts"], strict=True):
        assert ours["fingerprint"] == theirs["fingerprint"]
        assert Path(ours["path"]).read_bytes() == Path(theirs["path"]).read_bytes()


def test_a_build_says_what_ran_where(client, hello):
    built = client.build("--trace", "trace.json")
    assert built["remote_passes"] == 2 and "2 passes ran remotely" in built["stderr"]
    assert client.json("stats")["remote_passes"] == 2
    slices = json.loads((client.root / "trace.json").read_text())["traceEvents"]
    assert sum(each["args"].get("remote_passes", 0) for each in slices) == 2
    assert client.json("verify")["identical"]


def test_the_service_is_a_signed_shared_cache(client, hello, casd, tmp_path):
    key, public = key_pair(tmp_path, "ci")
    client.write({"other.c": "char table[5 << 20] = {1};\n"})
    client.env |= {"BUILDKIT_REMOTE": casd, "BUILDKIT_REMOTE_TIMEOUT": "60", **LOCAL}
    reader = another_machine(client, BUILDKIT_TRUSTED_KEYS=public)
    doubter = another_machine(client, BUILDKIT_TRUSTED_KEYS=key_pair(tmp_path, "other")[1])
    built, fetched = client.build(env={"BUILDKIT_SIGNING_KEY": key}), reader.build()
    assert fetched["compiled"] == [] and fetched["fingerprints"] == built["fingerprints"]
    assert not warnings(built["stderr"] + fetched["stderr"])
    assert "not signed" in doubter.buildkit("import", built["fingerprints"]["app"], status=1).stderr
