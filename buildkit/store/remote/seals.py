"""Documents that travel: each is one line, with its digest and perhaps a signature.

    seal = digest " " (public key " " signature | "- -") " " JSON      all but the JSON in hex
    JSON = {version, kind, name, ...}

The Ed25519 signature is over "buildkit seal\\n" and the JSON. `kind` and `name` say where the
document belongs, so a signed one cannot be replayed under another key. It names its files by
digest, so the signature covers them too.

Version 1: first format.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.base.documents import Document
from buildkit.base.errors import UsageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

VERSION = 1
SIGNING_KEY, TRUSTED_KEYS = "BUILDKIT_SIGNING_KEY", "BUILDKIT_TRUSTED_KEYS"
INSTALL = "install this package with its extra, as in `pip install '.[remote]'`"
LARGEST_FILE = 4 << 30
LARGEST_DOCUMENT = 32 << 20
_MOST_VALUES = 1 << 20  # Each costs far more memory than the byte or two that spell it.

_CONTEXT = b"buildkit seal\n"
_SEAL = re.compile(rb"([0-9a-f]{64}) (?:([0-9a-f]{64}) ([0-9a-f]{128})|- -) (\{.*\})")
_PUBLIC_KEY = re.compile(rb"-----BEGIN [^-]+-----[^-]*-----END [^-]+-----|ssh-[\w-]+ +[\w+/=]+")


class Refused(Exception):
    """Something from outside cannot be used. The text continues "it ...", and quotes nothing."""


class Untrusted(Refused):
    """It is whole, but no trusted key vouches for it."""


def is_digest(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value) is not None


def is_size(value: object, most: int = LARGEST_FILE) -> bool:
    return type(value) is int and 0 <= value <= most


def is_text(value: object) -> bool:
    """Whether this is a string that can be written out again."""
    try:
        return isinstance(value, str) and os.fsencode(value) is not None
    except UnicodeEncodeError:
        return False


def is_whole(line: bytes) -> bool:
    found = _SEAL.fullmatch(line)
    return found is not None and documents.digest_bytes(found[4]) == found[1].decode()


class Keys:
    """Whoever signs also trusts only signed documents, or it could lend its name to anything."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._private: Ed25519PrivateKey | None = None
        self._signer = ""
        self.trusted: set[str] = set()
        if given := environment.get(TRUSTED_KEYS):
            self.trusted = _public_keys(_key_text(TRUSTED_KEYS, given))
        if given := environment.get(SIGNING_KEY):
            self._private = _private_key(_key_text(SIGNING_KEY, given))
            self._signer = self._private.public_key().public_bytes_raw().hex()
            self.trusted.add(self._signer)

    def accepts(self, signer: str) -> bool:
        return not self.trusted or signer in self.trusted

    def seal(self, kind: str, name: str, document: Document) -> bytes:
        body = documents.encode({**document, "version": VERSION, "kind": kind, "name": name})
        proof = "- -"
        if self._private:
            proof = f"{self._signer} {self._private.sign(_CONTEXT + body).hex()}"
        return f"{documents.digest_bytes(body)} {proof} ".encode() + body

    def unseal(self, line: bytes, kind: str, name: str | None) -> tuple[Document, str]:
        """The document, and its signer if the signature was checked. Raises Refused."""
        found = _SEAL.fullmatch(line)
        if not found or not is_whole(line):
            raise Refused("is damaged")
        signer = found[2].decode() if self.trusted and found[2] else ""
        if not self.accepts(signer) or (signer and not _verifies(signer, found[3], found[4])):
            raise Untrusted("is not signed by a trusted key")
        if sum(map(found[4].count, b",[{")) > _MOST_VALUES:
            raise Refused("is larger than it may be")
        try:
            document = documents.decode(found[4])
        except ValueError:
            raise Refused("is damaged") from None
        if document.get("version") != VERSION:
            raise Refused("comes from a newer buildkit")
        if document.get("kind") != kind or name not in (None, document.get("name")):
            raise Refused("belongs under another name")
        return document, signer


def _verifies(signer: str, signature: bytes, body: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
        key.verify(bytes.fromhex(signature.decode()), _CONTEXT + body)
    except InvalidSignature:
        return False
    return True


def _key_text(variable: str, given: str) -> bytes:
    """The variable holds a key or names a file. No error quotes it, since it may be the secret."""
    import cryptography  # noqa: F401 (a missing extra is reported before a bad key)

    data = os.fsencode(given)
    if "-----BEGIN" not in given and not given.lstrip().startswith("ssh-ed25519 "):
        try:
            with open(os.path.expanduser(given), "rb") as file:
                data = file.read(1 << 20)
        except OSError as error:
            raise UsageError(
                f"cannot use {variable}",
                f"it is neither a key nor a readable file ({error.strerror})",
                "set it to the key's text, or to the path of its file",
            ) from None
    return documents.saved_text(data, "ignore").replace("\r", "").encode("ascii", "ignore")


def _private_key(text: bytes) -> Ed25519PrivateKey:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key: object
    try:
        if b"BEGIN OPENSSH" in text:
            key = serialization.load_ssh_private_key(text, None)
        else:
            key = serialization.load_pem_private_key(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UsageError(
            f"cannot use {SIGNING_KEY}",
            "it is not an Ed25519 private key without a passphrase",
            "make one with `openssl genpkey -algorithm ed25519 -out ci.key`",
        )
    return key


def _public_keys(text: bytes) -> set[str]:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    # A key that is commented out has been withdrawn.
    spelled = _PUBLIC_KEY.findall(re.sub(rb"(?m)^\s*#.*", b"", text))
    try:
        keys = [
            serialization.load_ssh_public_key(each)
            if each.startswith(b"ssh-")
            else serialization.load_pem_public_key(each)
            for each in spelled
        ]
    except (ValueError, UnsupportedAlgorithm):
        keys = []
    usable = [key for key in keys if isinstance(key, Ed25519PublicKey)]
    if not usable or len(usable) != len(spelled):
        raise UsageError(
            f"cannot use {TRUSTED_KEYS}",
            "it must hold one or more Ed25519 public keys, and no other key",
            "get a public key with `openssl pkey -in ci.key -pubout`",
        )
    return {key.public_bytes_raw().hex() for key in usable}
