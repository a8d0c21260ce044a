"""A lock that a killed build left in one of torch's folders."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import WARNING, Finding
from buildkit.doctor.model import shell
from buildkit.tools import torch


def check(examination: Examination) -> Iterator[Finding]:
    for root in examination.survey.roots:
        for lock in torch.abandoned_locks(root, os.environ):
            message = "no process here holds it, and torch's `load` would wait for it for ever"
            fix = f"unless another machine is building there, {shell('rm', lock)}"
            yield Finding("abandoned-lock", WARNING, lock, message, fix)
