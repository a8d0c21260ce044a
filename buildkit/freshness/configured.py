"""What a work tree's last build read that no stamp lists: the evidence left if the store is lost.

configured = {cmake: facts, binaries: {fingerprint: facts of its generators and other commands}}
"""

from __future__ import annotations

import os
from contextlib import suppress

from buildkit.base import documents
from buildkit.binary.notes import Stamp
from buildkit.observe.facts import Facts, merge
from buildkit.project.layout import STATE, TREES


def note(tree: str, cmake: Facts, binaries: dict[str, Facts]) -> None:
    documents.write_cache(f"{tree}/{STATE}/configured", {"cmake": cmake, "binaries": binaries})


def noted(root: str, fingerprint: str) -> Facts | None:
    """None if no work tree's last build made a binary with this fingerprint."""
    trees = f"{root}/{TREES}"
    for profile in sorted(os.listdir(trees)) if os.access(trees + "/", os.R_OK) else ():
        # The folder may have come with a stranger's project, so its shape is checked as a stamp's.
        with suppress(ValueError, LookupError, TypeError):
            saved = documents.read_cache(f"{trees}/{profile}/{STATE}/configured")
            tables = saved["cmake"], saved["binaries"][fingerprint]
            return merge([Stamp({"configure": table}).configure for table in tables])
    return None
