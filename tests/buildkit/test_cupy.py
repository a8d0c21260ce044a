"""`raw_module`: the cubin is tested anywhere, and the launch on a GPU."""

import pytest

import buildkit
from buildkit import cupy_module

FILES = {
    "scale.cu": '#include "a/outer.cuh"\n'
    'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= FACTOR; }\n',
    "a/outer.cuh": "#include <factor.cuh>\n",
    "include/factor.cuh": "#define FACTOR 2\n",
}


@pytest.fixture
def kernel(project, nvcc, monkeypatch):
    project.write(FILES)
    monkeypatch.setenv("BUILDKIT_STORE", str(project.store))
    monkeypatch.chdir(project.root)
    return project


def test_the_cubin_follows_a_header_and_is_compiled_once(kernel):
    def cubin():
        return cupy_module.cubin("scale.cu", ["-Iinclude"], "9.0")

    def compiles():
        return len(list(kernel.store.glob("v1/units/*/*/*.json")))

    first = cubin()
    kernel.edit("include/factor.cuh", "2", "3")
    assert cubin() != first
    kernel.edit("include/factor.cuh", "3", "2")
    stored = {path: path.stat().st_ino for path in kernel.store.glob("v1/units/*/*/*.json")}
    assert cubin() == first
    assert compiles() == 2
    assert all(path.stat().st_ino == inode for path, inode in stored.items())
    with open(first, "rb") as file:
        assert file.read(4) == b"\x7fELF"
    assert sorted(path.name for path in kernel.root.iterdir()) == ["a", "include", "scale.cu"]


def test_errors_name_their_cause(kernel):
    with pytest.raises(buildkit.BuildkitError, match=r"outer.cuh:1:10: error: factor.cuh: No such"):
        cupy_module.cubin("scale.cu", [], "90")
    with pytest.raises(buildkit.BuildkitError, match="no such file"):
        cupy_module.cubin("missing.cu", [], "90")
    with pytest.raises(buildkit.BuildkitError, match="would not make one cubin"):
        cupy_module.cubin("scale.cu", ["-E"], "90")


@pytest.mark.gpu
def test_a_kernel_runs_and_follows_its_header_within_one_process(kernel):
    cupy = pytest.importorskip("cupy")

    def scaled(*options):
        values = cupy.arange(4, dtype=cupy.float32)
        module = buildkit.raw_module(kernel.root / "scale.cu", options=["-Iinclude", *options])
        assert isinstance(module, cupy.RawModule)
        module.get_function("scale")((1,), (4,), (values,))
        return values.tolist()

    assert scaled() == [0, 2, 4, 6]
    kernel.edit("include/factor.cuh", "2", "3")
    assert scaled() == [0, 3, 6, 9]
    kernel.write({"include/factor.cuh": "#include <cupy/complex.cuh>\n"})
    assert scaled("-DFACTOR=5", "-lineinfo") == [0, 5, 10, 15]
