"""Real fatbins against named GPUs, and against a stand-in for the driver."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from buildkit.doctor.checks.gpu import can_use

DRIVER = """
#include <stdlib.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDriverGetVersion(int* version) { *version = atoi(getenv("DRIVER")); return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? atoi(getenv("GPU")) / 10 : atoi(getenv("GPU")) % 10;
  return 0;
}
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory, nvcc):
    """One kernel as machine code alone, and another of the same name with its PTX too."""
    folder = tmp_path_factory.mktemp("kernels")
    for name, code, value in (("sass", "sm_80", 1), ("ptx", "[sm_80,compute_80]", 2)):
        (folder / f"{name}.cu").write_text(f"__global__ void k(int* p) {{ *p = {value}; }}\n")
        command = [nvcc, f"-gencode=arch=compute_80,code={code}", "-c", f"{name}.cu"]
        subprocess.run(command, cwd=folder, check=True)
        subprocess.run(["ar", "rcs", f"lib{name}.a", f"{name}.o"], cwd=folder, check=True)
    return folder


def problems(project, *arguments, **options):
    found = project.json("doctor", *arguments, **options)["findings"]
    return {each["code"]: each["message"] for each in found if each["code"] != "unknown"}


@pytest.mark.parametrize(
    ("image", "runs_on"),
    {
        "sm_80": [80, 86],
        "sm_86": [86],
        "compute_86": [86, 90, 100, 103, 120],
        "compute_90a": [90],
        "sm_100a": [100],
        "compute_100f": [100, 103],
        "lto_80": [],
    }.items(),
)
def test_which_gpus_can_use_an_image(image, runs_on):
    assert [gpu for gpu in (75, 80, 86, 90, 100, 103, 120) if can_use(image, gpu)] == runs_on


def test_no_kernel_image_and_jit(project, kernels):
    assert problems(project, kernels / "sass.o", "--gpu", "8.6") == {}
    message = problems(project, kernels / "sass.o", "--gpu", "sm_90", status=1)["no-kernel-image"]
    assert "sm_80" in message and "sm_90" in message
    assert "JIT" in problems(project, kernels / "ptx.o", "--gpu", "90")["needs-jit"]
    project.call("ar", "rcs", "both.a", kernels / "sass.o", kernels / "ptx.o")
    assert "1 of its 2" in problems(project, "both.a", "--gpu", "90", status=1)["no-kernel-image"]


@pytest.mark.slow
@pytest.mark.parametrize("separable", ["-rdc=false", "-rdc=true"])
def test_what_nvcc_adds_to_a_link_is_no_alarm(project, kernels, nvcc, separable):
    project.write({"main.cu": "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n"})
    project.call(nvcc, "-arch=sm_80", separable, "-c", "main.cu")
    arch = ["-arch=sm_80"] if separable == "-rdc=true" else []
    project.call(nvcc, *arch, f"-L{Path(nvcc).parents[1]}/lib", "main.o", "-o", "app")
    assert problems(project, "app", "--gpu", "80") == {}
    assert list(problems(project, "app", "--gpu", "90")) == ["needs-jit"]


def test_the_driver_is_asked(project, kernels):
    project.write({"driver.c": DRIVER, "cupy.py": "raise ImportError\n"})
    project.call("cc", "-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1")
    project.env |= {"LD_LIBRARY_PATH": str(project.root), "GPU": "80", "DRIVER": "14000"}
    project.env["PYTHONPATH"] += f":{project.root}"
    assert problems(project, kernels / "ptx.o") == {}
    assert "no-kernel-image" in problems(project, kernels / "ptx.o", env={"GPU": 75}, status=1)
    old = problems(project, kernels / "ptx.o", env={"DRIVER": 11040}, status=1)
    assert "up to 11.4" in old["old-driver"]

    def with_ptx(version, driver):
        data = bytearray((kernels / "ptx.o").read_bytes())
        at = re.search(rb"\x01\0\x01\x01.\0\0\0", data).start()  # The header of its PTX.
        struct.pack_into("<HH", data, at + 24, *reversed(version))
        (project.root / "other.o").write_bytes(data)
        return problems(project, "other.o", env={"GPU": 90, "DRIVER": driver}, status=None)

    assert "came with CUDA 12.8" in with_ptx((8, 7), 12070)["old-driver"]
    assert list(with_ptx((8, 7), 12080)) == ["needs-jit"]
    assert "unknown" in with_ptx((9, 9), 13000)["old-driver"]


def test_cupy_is_asked_where_it_is_installed(project, kernels):
    runtime = "getDeviceCount = lambda: 1\ndriverGetVersion = lambda: 14000\n"
    runtime += "getDeviceProperties = lambda index: {'major': 12, 'minor': 0}\n"
    project.write({"cupy/__init__.py": "", "cupy/cuda/runtime.py": runtime})
    project.env["PYTHONPATH"] += f":{project.root}"
    assert "sm_120" in problems(project, kernels / "sass.o", status=1)["no-kernel-image"]


def test_one_kernel_name_with_two_bodies(project, kernels):
    found = problems(project, kernels / "libsass.a", kernels / "libptx.a", "--gpu", "80", status=1)
    assert "_Z1kPi" in found["duplicate-symbol"]


def test_an_unsupported_gcc(project, nvcc):
    project.write({"k.cu": ""})
    assert problems(project) == {}
    future = f"""#!/bin/sh
case "$1" in -dump*) echo 99.1.0; exit;; esac
exec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"
"""
    project.write({"../bin/g++": future})
    env = {"NVCC_CCBIN": project.root.parent / "bin/g++"}
    assert "99.1.0" in problems(project, env=env, status=1)["unsupported-compiler"]


@pytest.mark.gpu
def test_the_real_gpu(project, kernels, nvcc):
    project.call(nvcc, "-arch=native", "-c", kernels / "sass.cu", "-o", "native.o")
    assert problems(project, "native.o") == {}
    project.call(nvcc, "-gencode=arch=compute_121,code=sm_121", "-c", kernels / "sass.cu")
    assert "no-kernel-image" in problems(project, "sass.o", status=1)
