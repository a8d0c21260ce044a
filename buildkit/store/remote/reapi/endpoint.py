"""Reads a service's URL and the variables beside it: its token, headers and certificates.

Any of these may be a secret, so no message quotes one.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from buildkit.base import documents
from buildkit.base.errors import UsageError

SCHEMES = {"grpc": 80, "grpcs": 443}  # With their usual ports.
INSTALL = "install this package with its extra, as in `pip install '.[executor]'`"
_HOST = re.compile(r"[A-Za-z0-9_.-]+|[0-9A-Fa-f:.]+")
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[a-z0-9_.-]+(?<!-bin)"), re.compile(r"[ -~]*")


def is_installed() -> bool:
    return all(map(find_spec, ("grpc", "google", "google.protobuf", "zstandard")))


def read_pairs(environment: Mapping[str, str], variable: str) -> list[tuple[str, str]]:
    """`name=value`, separated by commas. A comma in a value is written %2C."""
    pairs = []
    for entry in filter(str.strip, environment.get(variable, "").split(",")):
        name, equals, value = (unquote(part.strip()) for part in entry.partition("="))
        if not name or not equals or not (name + value).isprintable():
            fix = "write NAME=VALUE, with commas between them"
            raise UsageError(f"cannot use {variable}", "an entry is not NAME=VALUE", fix)
        pairs.append((name, value))
    return pairs


class Endpoint:
    """`variable` holds the URL, and starts the other variables' names. Raises UsageError."""

    def __init__(self, environment: Mapping[str, str], variable: str) -> None:
        self._environment, self._variable = environment, variable
        url = environment[variable].strip()
        try:
            parts = urlsplit(url)
            port, host = parts.port, parts.hostname or ""
        except ValueError:
            raise self._bad_url("it is not a URL") from None
        if parts.scheme not in SCHEMES or not _HOST.fullmatch(host):
            raise self._bad_url("it does not start with grpcs:// or grpc:// and a host")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise self._bad_url(f"credentials go in {variable}_TOKEN or {variable}_HEADERS")
        self.instance, self.secure = unquote(parts.path).strip("/"), parts.scheme == "grpcs"
        if not self.instance.isprintable():
            raise self._bad_url("the instance's name is not text")
        # Without the resolver's name, gRPC would take a host called `unix` for a socket's path.
        self.target = (
            f"dns:///{f'[{host}]' if ':' in host else host}:{port or SCHEMES[parts.scheme]}"
        )
        self.headers = self._headers()
        self.roots, self.certificate, self.key = map(self._pem, ("CA", "CERT", "KEY"))
        if bool(self.certificate) != bool(self.key):
            cause = f"{variable}_CERT and {variable}_KEY only work together"
            raise UsageError("cannot use the client certificate", cause, "set both, or neither")

    def _bad_url(self, cause: str) -> UsageError:
        fix = "use grpcs://host:port/instance, or grpc:// for a service without TLS"
        return UsageError(f"cannot use {self._variable}", cause, fix)

    def _headers(self) -> list[tuple[str, str]]:
        listed, bearer = f"{self._variable}_HEADERS", f"{self._variable}_TOKEN"
        given = [(listed, n.lower(), value) for n, value in read_pairs(self._environment, listed)]
        if token := self._environment.get(bearer, "").strip():
            given.append((bearer, "authorization", f"Bearer {token}"))
        for variable, name, value in given:
            if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
                cause = "it holds a character that a header cannot"
                raise UsageError(f"cannot use {variable}", cause, "use plain ASCII, on one line")
        return [(name, value) for _, name, value in given]

    def _pem(self, suffix: str) -> bytes | None:
        variable = f"{self._variable}_{suffix}"
        if not (path := self._environment.get(variable, "").strip()):
            return None
        if not self.secure:
            raise self._bad_url(f"{variable} is set, but grpc:// has no TLS")
        try:
            data, cause = documents.read_bytes(path), "its file is not in PEM format"
        except OSError as error:
            data, cause = b"", f"its file cannot be read: {error.strerror}"
        if b"-----BEGIN " not in data:
            raise UsageError(f"cannot use {variable}", cause, "give the path of a PEM file")
        return data
