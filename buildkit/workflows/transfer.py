"""`export` and `import`: one artifact, from one store to another."""

from __future__ import annotations

import os
from contextlib import closing

from buildkit.base.errors import BuildkitError, UsageError
from buildkit.base.results import Artifact
from buildkit.freshness import retention
from buildkit.freshness.pins import current_artifact
from buildkit.freshness.records import is_intact
from buildkit.store import artifacts
from buildkit.store.projects import Project
from buildkit.store.remote import export_file
from buildkit.store.remote.errors import Unavailable
from buildkit.store.remote.parcels import Parcel
from buildkit.store.remote.remote import Missing, Remote
from buildkit.store.remote.seals import INSTALL, Keys, Refused, Untrusted, is_digest
from buildkit.store.store import Store


def _keys() -> Keys:
    try:
        return Keys(os.environ)
    except ImportError:
        raise UsageError("cannot use signatures", "they need an extra", INSTALL) from None


def parcel_named(project: Project, name: str) -> Parcel:
    """`name` is a target, whose build must match the sources, or a whole fingerprint."""
    if is_digest(name):
        manifest = artifacts.read_manifest(project.store, name)
        if manifest is None or not is_intact(project, manifest):
            cause = "the store has no whole artifact with that fingerprint"
            raise BuildkitError(f"cannot export {name}", cause, "give a target's name instead")
        return Parcel.of(project.store, manifest)
    artifact = current_artifact(project, name)
    manifest = artifacts.read_manifest(project.store, artifact.fingerprint) or {}
    file = os.path.basename(artifact)
    return Parcel.of(project.store, {**manifest, "target": name, "file": file})


def export(store: Store, parcel: Parcel, path: str) -> None:
    try:
        export_file.write(store, parcel, _keys(), path)
    except Refused as refusal:
        cause = f"its copy in the store {refusal}"
        raise BuildkitError(f"cannot export {parcel.target}", cause, "build it again") from None
    except OSError as error:
        fix = "give -o a file in a folder that you can write to"
        raise UsageError(f"cannot write {path}", error.strerror or "", fix) from None


def import_(store: Store, source: str) -> tuple[Artifact, str]:
    """`source` is a file, or a fingerprint in the shared cache. Also returns the checked signer."""
    subject = f"cannot import {source}"
    try:
        if is_digest(source) and not os.path.exists(source):
            imported = _fetch(store, source)
        else:
            imported = export_file.read(store, _keys(), source)
    except Untrusted as refusal:
        fix = "make it with BUILDKIT_SIGNING_KEY set, and add that key to BUILDKIT_TRUSTED_KEYS"
        raise BuildkitError(subject, f"it {refusal}", fix) from None
    except Refused as refusal:
        newer = "newer" in str(refusal)
        fix = "upgrade buildkit" if newer else "run `buildkit export` again, and copy the new file"
        raise UsageError(subject, f"it {refusal}", fix) from None
    except Missing:
        fix = "build it on a machine that writes to this BUILDKIT_REMOTE"
        raise BuildkitError(subject, "the shared cache does not have it", fix) from None
    except Unavailable as error:
        fix = "check BUILDKIT_REMOTE and its credentials, or raise BUILDKIT_REMOTE_TIMEOUT"
        raise BuildkitError(subject, f"the shared cache {error}", fix) from None
    except OSError as error:
        if error.filename != source:
            raise
        fix = "give a file from `buildkit export`, or a whole fingerprint"
        raise UsageError(subject, error.strerror or "", fix) from None
    retention.after_adding(store)
    return imported


def _fetch(store: Store, fingerprint: str) -> tuple[Artifact, str]:
    if not os.environ.get("BUILDKIT_REMOTE"):
        raise Unavailable("is not set")
    with closing(Remote(store, os.environ)) as remote:
        return remote.fetch_artifact(fingerprint)
