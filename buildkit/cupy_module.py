"""Loads a `.cu` file into CuPy through the store.

CuPy's own cache goes by the text that it is given, and so misses an edit to a header. Here nvcc
makes a cubin as it would any unit, and CuPy gets a file that is named by its content.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable
from typing import Any

from buildkit.base import documents
from buildkit.base.errors import BuildFailed, BuildkitError, UsageError, from_os_error
from buildkit.compile import command as commands
from buildkit.compile.runner import Runner
from buildkit.drivers.reporter import default_reporter
from buildkit.freshness import retention
from buildkit.project import option_values
from buildkit.project.layout import Layout
from buildkit.project.root import find_root
from buildkit.project.toolchain import INSTALL_NVCC, Toolchain
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project


def raw_module(
    source: str | os.PathLike[str], *, options: Iterable[str] = (), arch: str | int | None = None
) -> Any:
    """A `cupy.RawModule` of the file as it and its headers are now.

    `options` go to nvcc. `arch` is by default the current device's. Raises BuildkitError, with
    the first error, if it does not compile.
    """
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        fix = "install this package with its extra, as in `pip install '.[cupy]'`"
        raise BuildkitError("cannot import cupy", str(error).strip(), fix) from error
    flags = [options] if isinstance(options, str) else list(options)
    headers = os.path.join(os.path.dirname(cupy.__file__ or ""), "_core", "include")
    flags += [f"-I{headers}"] if os.path.isdir(headers) else []  # For <cupy/complex.cuh>.
    try:
        path = cubin(os.fspath(source), flags, str(arch or cupy.cuda.Device().compute_capability))
    except OSError as error:
        raise from_os_error(error) from error
    module = cupy.RawModule(path=path)
    module.compile()  # CuPy would otherwise read the file at the first launch, perhaps after a gc.
    return module


def cubin(source: str, options: list[str], arch: str) -> str:
    """Compiles `source`, unless the store has the result, and returns the stored file."""
    source = os.path.abspath(source)
    if not os.path.isfile(source):
        raise UsageError(f"cannot compile {source}", "there is no such file", "give a .cu file")
    toolchain = Toolchain(os.environ)
    if toolchain.nvcc is None:
        raise UsageError(f"cannot compile {source}", "no nvcc was found", INSTALL_NVCC)
    archs = toolchain.choose_archs(option_values.parse_archs(arch))[0]
    if len(archs) != 1:
        raise UsageError(f"cannot compile for {arch}", "a cubin has one architecture", "name one")
    argv = [toolchain.nvcc, "-cubin", f"-arch=sm_{archs[0].partition('-')[0]}", *options]
    argv += ["-ccbin", toolchain.host_compiler] if toolchain.host_compiler else []
    project = Project(find_root(os.path.dirname(source)))
    store = project.store
    store.create()
    # The same folder every time, since -lineinfo and -G tie a result to it.
    tree = store.path("tmp", "cubin-" + documents.digest_value([source, argv])[:24])
    output, log = f"{tree}/module.cubin", f"{tree}/build.log"
    command = commands.parse([*argv, "-x", "cu", source, "-o", output], os.getcwd())
    if command is None or command.kind != commands.COMPILE:
        cause = f"with {' '.join(options)} nvcc would not make one cubin of it"
        raise UsageError(f"cannot compile {source}", cause, "pass only flags for a compile")
    with locked(store, IN_USE, shared=True), locked(store, tree):
        os.makedirs(tree, exist_ok=True)
        event = Runner(project, Layout(project.root, tree), dict(os.environ)).run(command).event
        project.digests.save()
        reporter = default_reporter()
        if not event.succeeded:
            documents.write_bytes(log, os.fsencode(event.stdout + event.stderr))
            raise reporter.failure([event], log)
        reporter.replayed(event)
        if not os.path.isfile(output):
            raise BuildFailed(
                f"cannot compile {source}", "nvcc wrote no cubin", "check the options"
            )
        data = documents.read_bytes(output)
        documents.discard(output)
    retention.after_adding(store)
    return store.blob_path(store.put(data))  # After any collection, which could have taken it.
