"""Kernels that this machine's GPUs or driver cannot run, or must compile first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from buildkit.binary import elf, fatbin
from buildkit.binary.unpacking import Unpacker
from buildkit.doctor import devices
from buildkit.doctor.cuda_releases import Version, driver_for, first_with_ptx
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.model import Item

_LARGEST_EMPTY = 16 << 10  # Bytes. An empty cubin takes one or two thousand.


def can_use(image: str, gpu: int) -> bool:
    """Machine code stays within a major version; PTX goes on. `a` is one GPU, `f` one family."""
    form, _, arch = image.partition("_")
    number = int(arch.rstrip("af"))
    if form == "lto" or number > gpu or (arch.endswith("a") and number != gpu):
        return False
    return number // 10 == gpu // 10 or (form == "compute" and not arch.endswith("f"))


def _runtime(item: Item, images: list[fatbin.Image]) -> Version | None:
    """The release that it was built with: by the stamps, else its PTX, else the runtime's name."""
    found = (re.match(r"nvcc (\d{1,3})\.(\d{1,3})", unit.compiler) for unit in item.binary.units)
    versions = [(int(each[1]), int(each[2])) for each in found if each]
    ptx = (image.version for image in images if image.name.startswith("compute"))
    versions = versions or list(filter(None, map(first_with_ptx, ptx)))
    needed = (re.fullmatch(r"libcudart\.so\.(\d{1,3}).*", name) for name in item.binary.needed)
    return max(versions or [(int(each[1]), 0) for each in needed if each], default=None)


def _units(binary: elf.Elf) -> Iterator[list[fatbin.Image]]:
    """The containers that matter. nvcc adds an empty one to a link, for its default architecture,
    and the driver can repeat a device link from the relocatable code."""
    can_relink, unpacker = binary.section("__nv_relfatbin") is not None, Unpacker(binary)
    for images in fatbin.containers(binary):
        first = next((image for image in images if image.name.startswith("sm_")), None)
        is_idle = False
        if first and (can_relink or first.size <= _LARGEST_EMPTY):
            with suppress(elf.FormatError):
                code = unpacker.code(first)
                is_empty = not re.search(rb"\.text\.|\.nv\.global|\.nv\.constant", code)
                is_idle = is_empty or (can_relink and b"nvlink" in code)
        if not is_idle and any(not image.name.startswith("lto") for image in images):
            yield images


def _old_driver(item: Item, has: str, driver: Version, needs: Version) -> Finding:
    message = "{}, and the driver goes up to {}.{}".format(has, *driver)
    branch = driver_for(needs)
    to = (
        f"{branch} or later"
        if branch
        else "one for CUDA {}.{} (its number is unknown)".format(*needs)
    )
    fix = f"update the driver to {to}, or build with a toolkit that it supports"
    return Finding("old-driver", ERROR, item.path, message, fix)


def _of_driver(
    item: Item, driver: Version, units: list[list[fatbin.Image]], jit: list[fatbin.Image]
) -> Finding | None:
    """Machine code runs under any driver of its major release. PTX needs one that knows it."""
    built = _runtime(item, [image for images in units for image in images])
    if built and driver[0] < built[0]:
        has = "it was built with CUDA {}.{}".format(*built)
        return _old_driver(item, has, driver, built if jit else (built[0], 0))
    if not jit:
        return None
    ptx = max(image.version for image in jit)
    has = "the driver must JIT-compile its PTX {}.{}".format(*ptx)
    if (needs := first_with_ptx(ptx)) is None:
        message = f"{has}, which is past the end of buildkit's table: whether it can is unknown"
        fix = "build machine code for this GPU, or see NVIDIA's release notes"
        return Finding("old-driver", WARNING, item.path, message, fix)
    has += ", which came with CUDA {}.{}".format(*needs)
    return _old_driver(item, has, driver, needs) if driver < needs else None


def _on_gpu(item: Item, gpu: int, driver: Version | None) -> Finding | None:
    units = [each for binary in item.binary.objects for each in _units(binary)]
    usable = [[image for image in images if can_use(image.name, gpu)] for images in units]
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
    jit = [images[-1] for images in usable if not any(i.name.startswith("sm_") for i in images)]
    if driver and (finding := _of_driver(item, driver, units, jit)):
        return finding
    if jit:
        message = f"it has no machine code for sm_{gpu}: the driver must JIT-compile {jit[0].name}"
        return Finding("needs-jit", WARNING, item.path, message + " at the first launch", rebuild)
    return None


def check(examination: Examination) -> Iterator[Finding]:
    finals = [
        item
        for item in examination.listed
        if item.binary.archs
        and (
            item.is_named
            or (item.in_use and not examination.links.users.get(item))
            or item.is_linked
        )
    ]
    if not finals:
        return
    asked = examination.survey.gpus
    machine = devices.Machine([int(arch) for arch in asked], None) if asked else devices.ask()
    for item in finals:
        with examination.survey.reading(item.path):
            findings = [_on_gpu(item, gpu, machine.driver) for gpu in machine.gpus]
            yield from {each.message: each for each in findings if each}.values()
