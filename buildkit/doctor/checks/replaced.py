"""A process that still runs a binary after a build has replaced the file."""

from __future__ import annotations

from collections.abc import Iterator

from buildkit.binary.contents import read_if_binary
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, NOTE, Finding
from buildkit.doctor.model import Item


def check(examination: Examination) -> Iterator[Finding]:
    for pid, path, running in examination.survey.replaced:
        on_disk = read_if_binary(path)
        message = f"process {pid} still runs the file that was here, which has been "
        message += "replaced" if on_disk else "removed"
        same = False
        with examination.survey.reading(path):
            if running and on_disk:
                same = Item(path, on_disk, running.build).content == running.content
        if same:
            yield Finding(
                "replaced-binary", NOTE, path, message + " by the same code", "nothing needs doing"
            )
        else:
            yield Finding("replaced-binary", ERROR, path, message, f"restart process {pid}")
