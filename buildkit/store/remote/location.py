"""Reads BUILDKIT_REMOTE, and opens the service that it names.

The URL may hold a password, and a service's reply may repeat a token. So no message quotes either.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from buildkit.base.errors import UsageError
from buildkit.store.remote.errors import Unavailable
from buildkit.store.remote.objects import Objects, StoreObjects, open_cloud
from buildkit.store.remote.reapi import endpoint
from buildkit.store.remote.seals import INSTALL

_WEB = ("http", "https")
_CLOUDS = ("s3", "gs", "az", "abfs", "abfss")


def _bad_url(cause: str) -> UsageError:
    fix = "use file:///folder, s3://bucket/prefix, gs://..., az://..., https://... or grpcs://..."
    return UsageError("cannot use BUILDKIT_REMOTE", cause, fix)


def read_seconds(environment: Mapping[str, str], variable: str, zero: bool = False) -> float | None:
    """None if the variable is not set."""
    if not (given := environment.get(variable, "").strip()):
        return None
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?s?", given)
    if not found or not (zero or float(found[1])):
        cause = f"{given} is not a {'' if zero else 'positive '}number of seconds"
        raise UsageError(f"cannot use {variable}", cause, "give one such as 30")
    return float(found[1])


class Location:
    def __init__(self, environment: Mapping[str, str], read_only: bool) -> None:
        self._environment, self._read_only = environment, read_only
        self._url = environment["BUILDKIT_REMOTE"].strip()
        self._folder = self._url if self._url.startswith("/") else ""
        self._endpoint: endpoint.Endpoint | None = None
        if self._folder:
            return
        try:
            self._parts = parts = urlsplit(self._url)
            _ = parts.port if parts.scheme in _WEB else None
        except ValueError:
            raise _bad_url("it is not a URL; a password must be percent-encoded") from None
        if parts.scheme == "file":
            if parts.netloc not in ("", "localhost") or not parts.path.startswith("/"):
                raise _bad_url("a folder's path must be absolute, with three slashes before it")
            self._folder = unquote(self._url.partition(":")[2].removeprefix(f"//{parts.netloc}"))
        elif parts.scheme in endpoint.SCHEMES:
            self._endpoint = endpoint.Endpoint(environment, "BUILDKIT_REMOTE")
        elif parts.scheme not in (*_WEB, *_CLOUDS) or not parts.hostname:
            raise _bad_url("it does not name a service that buildkit knows")
        elif parts.scheme in _CLOUDS and (parts.password or parts.query):
            raise _bad_url("this service takes credentials and options from its own variables")

    def check_installed(self) -> None:
        if self._endpoint and not endpoint.is_installed():
            raise Unavailable(f"needs an extra: {endpoint.INSTALL}")
        is_web = not self._folder and self._parts.scheme in _WEB
        client = [] if self._endpoint else ["urllib3" if is_web else "obstore"]
        if not all(map(find_spec, (*client, "zstandard", "cryptography"))):
            raise Unavailable(f"needs an extra: {INSTALL}")

    def open(self) -> Objects:
        if self._folder:
            from obstore.store import LocalStore

            # Only the last folder is made: a missing parent is more likely a missing mount.
            parent = os.path.dirname(self._folder.rstrip("/"))
            if not os.path.isdir(self._folder) and (self._read_only or not os.path.isdir(parent)):
                raise Unavailable("is a folder that does not exist")
            return StoreObjects(LocalStore(self._folder, mkdir=True))
        if self._endpoint:
            from buildkit.store.remote.reapi.objects import ActionCacheObjects

            return ActionCacheObjects(self._endpoint)
        if self._parts.scheme in _WEB:
            from buildkit.store.remote.web import WebObjects

            return WebObjects(
                self._parts, self._environment.get("BUILDKIT_REMOTE_TOKEN", "").strip()
            )
        return open_cloud(self._url, self._environment)


def explain(error: Exception) -> Unavailable:
    """A library's error in our own words."""
    if isinstance(error, Unavailable):
        return error
    status = re.search(r"status code: (\d{3})\b", str(error))
    if type(error).__name__ == "UnauthenticatedError":
        return Unavailable("refused access")
    if status:
        return Unavailable(f"answered with HTTP status {status[1]}")
    if number := re.search(r"\(os error (\d{1,3})\)|Os \{\s*code: (\d{1,3})", str(error)):
        return Unavailable(f"cannot be used ({os.strerror(int(number[1] or number[2]))})")
    return Unavailable("cannot be reached with these settings and credentials")
