"""An artifact on its way to another store, through the shared cache or in an export file.

parcel = {target, file, files: {name: {digest, size}}}, sealed as an "artifact" by its fingerprint
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from buildkit.base import documents
from buildkit.base.digests import Digests
from buildkit.base.results import Artifact
from buildkit.binary.contents import combine, read_if_binary
from buildkit.binary.elf import FormatError
from buildkit.store import artifacts
from buildkit.store.locks import IN_USE, locked
from buildkit.store.remote.seals import LARGEST_FILE, Keys, Refused, is_digest, is_size, is_text
from buildkit.store.store import Store, mark_used

_KIND = "artifact"
_MOST_FILES = 4096
_LONGEST_SEAL = 2 << 20
_LARGEST_ARTIFACT = 4 * LARGEST_FILE


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int


@dataclass(frozen=True)
class Parcel:
    fingerprint: str
    target: str
    file: str
    files: dict[str, Blob]  # In the order of their names.

    @staticmethod
    def of(store: Store, manifest: documents.Document) -> Parcel:
        folder = artifacts.folder_of(store, manifest["fingerprint"])
        files = {
            name: Blob(digest, os.path.getsize(f"{folder}/{name}"))
            for name, digest in sorted(manifest["files"].items())
        }
        return Parcel(manifest["fingerprint"], manifest["target"], manifest["file"], files)

    def sealed(self, keys: Keys) -> bytes:
        files = {name: vars(blob) for name, blob in self.files.items()}
        document = {"target": self.target, "file": self.file, "files": files}
        return keys.seal(_KIND, self.fingerprint, document)

    @staticmethod
    def unsealed(keys: Keys, line: bytes, fingerprint: str | None) -> tuple[Parcel, str]:
        """The parcel, and its signer if the signature was checked. Raises Refused."""
        if len(line) > _LONGEST_SEAL:
            raise Refused("is larger than it may be")
        document, signer = keys.unseal(line, _KIND, fingerprint)
        try:
            listed = sorted(document["files"].items())
            files = {name: Blob(each["digest"], each["size"]) for name, each in listed}
            parcel = Parcel(document["name"], document["target"], document["file"], files)
            whole = parcel.file in files and is_text(parcel.target)
        except (KeyError, TypeError, AttributeError):
            raise Refused("is malformed") from None
        digests = [parcel.fingerprint, *(blob.digest for blob in files.values())]
        if not whole or not all(map(is_digest, digests)):
            raise Refused("is malformed")
        if not all(map(_is_plain_name, files)):
            raise Refused("names a file outside its folder")
        sizes = [blob.size for blob in files.values()]
        if not all(map(is_size, sizes)) or sum(sizes) > _LARGEST_ARTIFACT or sizes[_MOST_FILES:]:
            raise Refused("is larger than it may be")
        return parcel, signer

    def install(self, store: Store, unpack: Callable[[str], None]) -> Artifact:
        """`unpack` writes the files into the folder that it is given. Raises Refused."""
        store.create()
        # It is unpacked, and then copied into place.
        if 2 * sum(blob.size for blob in self.files.values()) > shutil.disk_usage(store.home).free:
            raise OSError(errno.ENOSPC, "the artifact does not fit", store.folder)
        folder, digests = artifacts.folder_of(store, self.fingerprint), Digests()
        files = {name: blob.digest for name, blob in self.files.items()}
        with (
            locked(store, IN_USE, shared=True),
            TemporaryDirectory(dir=store.path("tmp")) as staging,
        ):
            unpack(staging)
            paths = {name: f"{staging}/{name}" for name in files}
            if any(digests.file(paths[name]) != digest for name, digest in files.items()):
                raise Refused("is damaged")
            present = artifacts.read_manifest(store, self.fingerprint)
            if present and not artifacts.damaged_files(store, digests, present):
                # Only an archive's folder ever gains a file: beside a program, it could be loaded.
                is_archive = self.file.endswith(".a") and list(files) == [self.file]
                known = {**(files if is_archive else {}), **present["files"]}
                if not files.items() <= known.items():
                    raise Refused("differs from the stored artifact with that fingerprint")
            artifacts.publish(store, digests, self._manifest(paths[self.file], files), paths)
            mark_used(folder)
        return Artifact(self.target, f"{folder}/{self.file}", self.fingerprint)

    def _manifest(self, path: str, files: dict[str, str]) -> documents.Document:
        """What the binary says about itself counts, and not what the parcel says about it."""
        binary = read_if_binary(path)
        fingerprint = documents.digest_value(files)
        if binary and binary.link_stamp:
            fingerprint = combine(binary.stamps, binary.link_stamp.digest)
        elif binary and binary.kind == "archive" and binary.fingerprint:
            fingerprint = binary.fingerprint
        if self.fingerprint != fingerprint:
            raise Refused("does not have the fingerprint that it claims")
        try:
            archs = binary.archs if binary else []
        except FormatError:
            raise Refused("is damaged") from None
        return {
            "fingerprint": self.fingerprint,
            "target": self.target,
            "file": self.file,
            "files": files,
            "archs": archs,
            "units": [stamp.source for stamp in binary.units] if binary else [],
        }


def _is_plain_name(name: str) -> bool:
    special = name in ("", ".", "..", artifacts.MANIFEST) or "/" in name or "\0" in name
    return is_text(name) and not special and len(os.fsencode(name)) <= 200
