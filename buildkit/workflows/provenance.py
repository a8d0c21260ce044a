"""A binary's own stamps as an in-toto statement with a SLSA provenance predicate.

It says only what the stamps say, so it is the same on any machine, and holds no flag or secret.
"""

from __future__ import annotations

import os

from buildkit.base.digests import Digests
from buildkit.base.documents import Document
from buildkit.base.errors import BuildkitError
from buildkit.binary.contents import Binary


def statement(binary: Binary) -> Document:
    stamps, path = binary.all_stamps, binary.path
    if not stamps:
        raise BuildkitError(
            f"the provenance of {path} is unknown",
            "it has no buildkit stamps",
            "build it with `buildkit build`, or with your own command after `buildkit run --`",
        )
    unknown = [why for stamp in stamps for why in stamp.unknown]
    unknown += [f"its member {name} has no stamp" for name in binary.unstamped]
    if binary.kind == "linked" and binary.link_stamp is None:
        unknown.append("buildkit did not see it linked")
    # Folders and libraries have digests of our own making, so those are not called sha256.
    dependencies = {
        (role, name, algorithm, digest)
        for stamp in stamps
        for role, algorithm, table in (
            ("source", "sha256", stamp.files),
            ("generated", "sha256", stamp.generated),
            ("tool", "sha256", stamp.tools),
            ("system", "buildkitFiles", stamp.system),
            ("library", "buildkitFingerprint", stamp.libraries),
        )
        for name, digest in table.items()
    }
    link = binary.link_stamp
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": os.path.basename(path), "digest": {"sha256": Digests().file(path)}}],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:buildkit:stamps:v1",
                "externalParameters": {
                    "units": [{"source": s.source, "command": s.command} for s in binary.units],
                    "link": {"command": link.command} if link else None,
                    "archs": binary.archs,
                },
                "internalParameters": {
                    "fingerprint": binary.fingerprint,
                    "compilers": sorted({stamp.compiler for stamp in stamps if stamp.compiler}),
                    "unknown": sorted(set(unknown)),
                },
                "resolvedDependencies": [
                    {"name": name, "digest": {algorithm: digest}, "annotations": {"role": role}}
                    for role, name, algorithm, digest in sorted(dependencies)
                ],
            },
            "runDetails": {"builder": {"id": "urn:buildkit:builder:local"}},
        },
    }
