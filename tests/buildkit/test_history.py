"""`log` and `diff`, with real git, and kernel figures judged by ptxas itself."""

import re

import pytest

from buildkit.binary.contents import Binary
from buildkit.binary.kernels import kernels
from tests.hooks.repository import start_repository

KERNELS = """
__global__ void __launch_bounds__(1024, BLOCKS) crowded(float* x, int n) {
  __shared__ float tile[300];
  tile[threadIdx.x] = x[3];
  __syncthreads();
  float a[40];
  #pragma unroll
  for (int i = 0; i < 40; i++) a[i] = x[i * n];
  for (int j = 0; j < n; j++) {
    #pragma unroll
    for (int i = 0; i < 40; i++) a[i] = a[i] * a[(i + 7) % 40] + tile[j];
  }
  #pragma unroll
  for (int i = 0; i < 40; i++) x[i * n] = a[i];
}
__global__ void plain(float* x) { *x = 1; }
"""


def test_a_build_goes_by_label_id_fingerprint_and_commit(hello):
    start_repository(hello)
    assert "has built nothing" in hello.buildkit("log").stdout
    first = hello.build("--label", "base")
    hello.edit("b/value.h", "1", "2")
    second = hello.build()
    assert hello.json("log")["builds"][0]["modified"]
    hello.call("git", "commit", "-qam", "built before it was committed")
    hello.edit("b/value.h", "2", "3")
    third = hello.build()

    commits = hello.call("git", "rev-list", "HEAD").stdout.split()
    listed = [(b["id"], b["commit"], b["modified"]) for b in hello.json("log")["builds"]]
    assert listed == [
        (third["build"], commits[0], True),
        (second["build"], commits[0], False),
        (first["build"], commits[1], False),
    ]

    def named(name):
        return hello.json("log", name)["builds"][0]["id"]

    for name in ("base", "HEAD~1", commits[1][:7], first["fingerprints"]["app"][:8]):
        assert named(name) == first["build"]
    assert named("HEAD") == named(second["build"][:6]) == second["build"]
    assert named("last") == named("HEAD+") == third["build"]
    hello.buildkit("log", "HEAD", "--label", "base")
    assert named("base") == second["build"]
    assert "did you mean base?" in hello.buildkit("log", "bsae", status=2).stderr
    assert "as a label" in hello.buildkit("build", "--label", "last", status=2).stderr
    hello.buildkit("log", "--unlabel", "base")
    hello.buildkit("log", "base", status=2)


def test_diff_shows_uncommitted_text_flags_and_tools(hello):
    old = hello.build("--label", "old")["paths"]["app"]
    hello.write({"b/value.h": "#define VALUE 2 // \x1b[2J\n"})
    new = hello.build("-DCMAKE_C_FLAGS=-g")["paths"]["app"]
    hello.write({"b/value.h": "gone\n"})
    for sides in (["old"], [old, new]):
        text = hello.buildkit("diff", *sides).stdout
        assert "-#define VALUE 1\n+#define VALUE 2 // \\x1b[2J\n" in text
        assert "-D CMAKE_C_FLAGS: (not given) -> -g" in text and "gains -g" in text
    assert hello.json("diff", "old", old)["identical"]

    # With no store, the stamps still say which files and which units differ.
    found = hello.json("diff", old, new, env={"BUILDKIT_STORE": hello.root / "none"})
    assert found["sources"] == [{"path": "b/value.h", "state": "changed", "diff": None}]
    assert any("main.c: other flags" in line for line in found["flags"])
    assert "sources: unknown" in hello.buildkit("diff", old, "/bin/sh").stdout
    assert "not a binary" in hello.buildkit("diff", "main.c", status=2).stderr

    hello.write({"b/value.h": "#define VALUE 1\n", "../bin/cc": '#!/bin/sh\nexec gcc "$@"\n'})
    hello.build(env={"CC": hello.root.parent / "bin/cc"})
    assert any(
        "bin/cc ran only for last" in line for line in hello.json("diff", "old")["toolchain"]
    )


def figures_from_ptxas(output):
    found = {}
    for part in output.split("Compiling entry function ")[1:]:
        name, arch = re.match(r"'(\w+)' for '(\w+)'", part).groups()
        patterns = (r"Used (\d+) reg", r"(\d+) bytes spill st", r"(\d+) bytes spill lo")
        patterns += (r"(\d+) bytes smem", r"(\d+) bytes stack")
        found[name, arch] = [int((re.search(p, part) or [0, 0])[1]) for p in patterns]
    return found


@pytest.mark.parametrize(
    "flags",
    [
        "-gencode=arch=compute_80,code=[sm_80,sm_90,sm_100]",
        pytest.param("-arch=sm_75 -Xfatbin=-compress-all", marks=pytest.mark.slow),
    ],
)
def test_kernel_figures_are_those_of_ptxas(project, nvcc, flags):
    project.write({"k.cu": KERNELS})
    flags = [*flags.split(), "-DBLOCKS=2" if "80" in flags else "-DBLOCKS=1", "-Xptxas=-v"]
    expected = figures_from_ptxas(project.call(nvcc, "-c", "k.cu", *flags).stderr)
    found, unread = kernels(Binary(str(project.root / "k.o")).objects[0])
    assert {key: list(vars(use).values())[:5] for key, use in found.items()} == expected
    assert expected and not unread
    assert "sm_75" in flags[0] or any(figures[1] for figures in expected.values())


def test_diff_shows_the_kernel_that_spills_more(project, nvcc):
    project.write({"k.cu": KERNELS})
    for blocks in (1, 2):
        project.call(nvcc, "-c", "-arch=sm_80", "k.cu", f"-DBLOCKS={blocks}", "-o", f"{blocks}.o")
    text = project.buildkit("diff", "1.o", "2.o").stdout
    row = re.search(r"crowded\(float\*, int\) \[sm_80\]\n +64 -> 32 +(\d+) -> (\d+) ", text)
    assert int(row[1]) < int(row[2])
    assert "plain" not in text and "1 with the same figures" in text
