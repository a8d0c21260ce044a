"""A gcc that the installed nvcc refuses."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.base.errors import UsageError
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, Finding
from buildkit.project.foreign_files import text_of
from buildkit.project.toolchain import Toolchain

_BUILD_FILES = ("build.rs", "Makefile", "CMakeLists.txt", "setup.py", "pyproject.toml")
_OWN_CHOICES = ("ccbin", "compiler-bindir", "CUDA_HOST_COMPILER", "allow-unsupported-compiler")


def check(examination: Examination) -> Iterator[Finding]:
    for root in examination.survey.roots:
        text = "".join(text_of(f"{root}/{name}") for name in _BUILD_FILES)
        if not examination.survey.sources(root).cuda_files or any(w in text for w in _OWN_CHOICES):
            continue
        try:
            Toolchain(os.environ).vet([], "")
        except UsageError as refusal:
            message = f"{refusal.subject}: {refusal.cause}"
            fix = refusal.fix + " (NVCC_CCBIN, outside CMake)" * ("CUDAHOSTCXX" in refusal.fix)
            yield Finding("unsupported-compiler", ERROR, root, message, fix)
        return
