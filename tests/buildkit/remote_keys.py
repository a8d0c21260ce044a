"""Signing keys, and forged documents with a correct digest."""

import hashlib
import json

import pytest


def key_pair(folder, name, ssh=False):
    """The paths of a new private key and its public key."""
    pytest.importorskip("cryptography", reason="needs the extra remote")
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key, private, public = Ed25519PrivateKey.generate(), folder / name, folder / f"{name}.pub"
    form = s.PrivateFormat.OpenSSH if ssh else s.PrivateFormat.PKCS8
    private.write_bytes(key.private_bytes(s.Encoding.PEM, form, s.NoEncryption()))
    pem = s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo
    forms = (s.Encoding.OpenSSH, s.PublicFormat.OpenSSH) if ssh else pem
    public.write_bytes(key.public_key().public_bytes(*forms) + b"\n")
    return private, public


def resealed(line, change):
    """The line with its document changed, a digest to match, and the old signature."""
    _, signer, signature, body = line.split(b" ", 3)
    change(document := json.loads(body))
    body = json.dumps(document).encode()
    return b" ".join([hashlib.sha256(body).hexdigest().encode(), signer, signature, body])
