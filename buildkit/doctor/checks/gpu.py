"""Kernels that this machine's GPUs or driver cannot run, or must compile first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from buildkit.binary import elf, fatbin
from buildkit.doctor import devices
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.judge import Judge
from buildkit.doctor.model import Item

_Version = tuple[int, int]
_EMPTY_WHEN_COMPRESSED = 640  # Bytes. An empty cubin takes about 540.


def can_use(image: str, gpu: int) -> bool:
    """Machine code stays within a major version; PTX goes on. `a` is one GPU, `f` one family."""
    form, _, arch = image.partition("_")
    number = int(arch.rstrip("af"))
    if form == "lto" or number > gpu or (arch.endswith("a") and number != gpu):
        return False
    return number // 10 == gpu // 10 or (form == "compute" and not arch.endswith("f"))


def _toolkit(item: Item, images: list[fatbin.Image]) -> _Version | None:
    """By the stamps; else PTX 7, 8 and 9 come from CUDA 11, 12 and 13."""
    found = (re.match(r"nvcc (\d{1,3})\.(\d{1,3})", unit.compiler) for unit in item.binary.units)
    versions = [(int(each[1]), int(each[2])) for each in found if each]
    ptx = [image.version for image in images if image.name.startswith("compute")]
    versions = versions or [(major + 4, minor) for major, minor in ptx if major >= 7]
    needed = (re.fullmatch(r"libcudart\.so\.(\d{1,3}).*", name) for name in item.binary.needed)
    return max(versions or [(int(each[1]), 0) for each in needed if each], default=None)


def _units(binary: elf.Elf) -> Iterator[list[fatbin.Image]]:
    """The containers that matter. nvcc adds an empty one to a link, for its default architecture,
    and the driver can repeat a device link from the relocatable code."""
    can_relink = binary.section("__nv_relfatbin") is not None
    for images in fatbin.containers(binary):
        machine_code = [image for image in images if image.name.startswith("sm_")]
        code = binary.read(machine_code[0].offset, machine_code[0].size) if machine_code else b""
        if code.startswith(elf.MAGIC):
            is_empty = not re.search(rb"\.text\.|\.nv\.global|\.nv\.constant", code)
            is_idle = is_empty or (can_relink and b"nvlink" in code)
        else:
            is_idle = machine_code == images and len(code) <= _EMPTY_WHEN_COMPRESSED
        if not is_idle and any(not image.name.startswith("lto") for image in images):
            yield images


def _on_gpu(item: Item, gpu: int, driver: _Version | None) -> Finding | None:
    units = [each for binary in item.binary.objects for each in _units(binary)]
    usable = [[image.name for image in images if can_use(image.name, gpu)] for images in units]
    toolkit = _toolkit(item, [image for images in units for image in images])
    rebuild = f"build with --arch {gpu}, or give nvcc -arch=sm_{gpu}"
    lacking = [images for images, names in zip(units, usable, strict=True) if not names]
    if lacking:
        held = ", ".join(fatbin.in_order({image.name for images in lacking for image in images}))
        part = (
            "it has"
            if len(lacking) == len(units)
            else f"{len(lacking)} of its {len(units)} units have"
        )
        message = f"{part} code only for {held}, which an sm_{gpu} GPU cannot run"
        return Finding("no-kernel-image", ERROR, item.path, message, rebuild)
    jit = [names for names in usable if not any(name.startswith("sm_") for name in names)]
    if driver and toolkit and (driver[0] < toolkit[0] or (jit and driver < toolkit)):
        message = "it was built with CUDA {}.{}, and the driver goes up to {}.{}".format(
            *toolkit, *driver
        )
        fix = "update the driver, or build with a toolkit that it supports"
        return Finding("old-driver", ERROR, item.path, message, fix)
    if jit:
        message = f"it has no machine code for sm_{gpu}: the driver must JIT-compile {jit[0][-1]}"
        return Finding("needs-jit", WARNING, item.path, message + " at the first launch", rebuild)
    return None


def check(judge: Judge) -> Iterator[Finding]:
    finals = [
        item
        for item in judge.listed
        if item.binary.archs
        and (item.is_named or (item.in_use and not judge.links.users.get(item)) or item.is_linked)
    ]
    if not finals:
        return
    asked = judge.survey.gpus
    machine = devices.Machine([int(arch) for arch in asked], None) if asked else devices.ask()
    for item in finals:
        with judge.survey.reading(item.path):
            findings = [_on_gpu(item, gpu, machine.driver) for gpu in machine.gpus]
            yield from {each.message: each for each in findings if each}.values()
