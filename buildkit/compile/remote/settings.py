"""Reads BUILDKIT_EXECUTOR and the variables beside it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from buildkit.base.errors import UsageError
from buildkit.store.remote.location import read_seconds
from buildkit.store.remote.reapi.endpoint import Endpoint, read_pairs

VARIABLE = "BUILDKIT_EXECUTOR"
_MOST_JOBS = 512  # Each costs a few threads and descriptors.


class Settings:
    """Raises UsageError."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.endpoint = Endpoint(environment, VARIABLE)
        self.platform = read_pairs(environment, f"{VARIABLE}_PLATFORM")
        self.timeout = read_seconds(environment, f"{VARIABLE}_TIMEOUT") or 10.0
        self.shortest = read_seconds(environment, f"{VARIABLE}_MIN_SECONDS", zero=True)
        jobs = environment.get(f"{VARIABLE}_JOBS", "").strip() or "64"
        if not re.fullmatch("[0-9]{1,4}", jobs) or not 1 <= int(jobs) <= _MOST_JOBS:
            cause = f"{jobs} is not a number from 1 to {_MOST_JOBS}"
            raise UsageError(f"cannot use {VARIABLE}_JOBS", cause, "give one such as 64")
        self.jobs = int(jobs)
