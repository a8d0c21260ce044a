"""Describes an output of a run: its digest, its kind and its fingerprint."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from buildkit.base import documents
from buildkit.base.digests import Digests
from buildkit.base.documents import Document
from buildkit.binary import ar, elf
from buildkit.binary.linked_stamps import read_just_made
from buildkit.observe import steps
from buildkit.observe.steps import Output
from buildkit.project.suffixes import DEVICE_CODE


def describe_output(
    path: str, digests: Digests, launch: Document | None, is_answer: bool
) -> Output | None:
    """None if no file or link is there. `launch` is the launcher's event, if it made the file."""
    if is_answer:
        return {"digest": "", "kind": steps.ANSWER}
    if os.path.islink(path):
        return {"digest": "-> " + os.readlink(path), "kind": steps.OTHER}
    digest = digests.file(path)
    if digest is None:
        return None
    is_unit = launch and launch["stamp"] and path.endswith(".o")
    output: Output = {"digest": digest, "kind": steps.OBJECT if is_unit else _kind_of(path)}
    binary = read_just_made(path) if output["kind"] == steps.LINKED else None
    if binary and binary.link and binary.link.fingerprint:
        output["fingerprint"] = binary.link.fingerprint
    if output["kind"] == steps.PACKAGE:
        output["members"] = list(_binaries_in(path))
    return output


def _binaries_in(wheel: str) -> Iterator[str]:
    import zipfile

    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                if (head := file.read(8)).startswith((elf.MAGIC, ar.MAGIC)):
                    yield documents.digest_bytes(head + file.read())


def _kind_of(path: str) -> str:
    if path.endswith(DEVICE_CODE):
        return steps.DEVICE_CODE
    if path.endswith(".whl"):
        return steps.PACKAGE
    with open(path, "rb", buffering=0) as file:
        head = file.read(18) or b""
    if head.startswith((ar.MAGIC, ar.THIN_MAGIC)):
        return steps.ARCHIVE
    if head.startswith(elf.MAGIC):
        return steps.OBJECT if head[16:] in (b"\1\0", b"\0\1") else steps.LINKED
    return steps.OBJECT if path.endswith((".gch", ".pch", ".rmeta")) else steps.OTHER
