"""Reads BUILDKIT_REMOTE, and opens the service that it names.

The URL may hold a password, and a service's reply may repeat a token. So no message quotes either.
"""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from buildkit.base.errors import UsageError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_WEB = ("http", "https")
_CLOUDS = ("s3", "gs", "az", "abfs", "abfss")
_DEFAULT_TIMEOUT = 5.0


class Unavailable(Exception):
    """The remote cannot serve. The text continues "the shared cache ...", and quotes nothing."""


def _bad_url(cause: str) -> UsageError:
    fix = "use file:///folder, s3://bucket/prefix, gs://..., az://... or https://host/path"
    return UsageError("cannot use BUILDKIT_REMOTE", cause, fix)


def read_timeout(environment: Mapping[str, str]) -> float:
    given = environment.get("BUILDKIT_REMOTE_TIMEOUT", "").strip() or str(_DEFAULT_TIMEOUT)
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?s?", given)
    if not found or not float(found[1]):
        cause = f"{given} is not a positive number of seconds"
        raise UsageError("cannot use BUILDKIT_REMOTE_TIMEOUT", cause, "give one such as 30")
    return float(found[1])


class Location:
    def __init__(self, environment: Mapping[str, str], read_only: bool) -> None:
        self._environment, self._read_only = environment, read_only
        self._url = environment["BUILDKIT_REMOTE"].strip()
        self._folder = self._url if self._url.startswith("/") else ""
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
        elif parts.scheme not in (*_WEB, *_CLOUDS) or not parts.hostname:
            raise _bad_url("it does not name a service that buildkit knows")
        elif parts.scheme in _CLOUDS and (parts.password or parts.query):
            raise _bad_url("this service takes credentials and options from its own variables")

    def open(self) -> ObjectStore:
        from obstore import store

        if self._folder:
            # Only the last folder is made: a missing parent is more likely a missing mount.
            parent = os.path.dirname(self._folder.rstrip("/"))
            if not os.path.isdir(self._folder) and (self._read_only or not os.path.isdir(parent)):
                raise Unavailable("is a folder that does not exist")
            return store.LocalStore(self._folder, mkdir=True)
        pause = timedelta(milliseconds=100)
        options: dict[str, Any] = {
            "client_options": {"allow_http": True, "timeout": timedelta(minutes=10)},
            "retry_config": {
                "max_retries": 2,
                "retry_timeout": timedelta(seconds=30),
                "backoff": {"init_backoff": pause, "max_backoff": 4 * pause, "base": 2},
            },
        }
        parts = self._parts
        if parts.scheme in _WEB:
            options["client_options"]["default_headers"] = self._authorization()
            bare = parts._replace(netloc=parts.netloc.rpartition("@")[2])
            return store.HTTPStore(bare.geturl(), **options)
        if parts.scheme == "s3" and self._has_aws_profile() and find_spec("boto3"):
            from obstore.auth.boto3 import Boto3CredentialProvider

            options["credential_provider"] = Boto3CredentialProvider()
        opened: ObjectStore = store.from_url(self._url, **options)
        return opened

    def _authorization(self) -> dict[str, str]:
        if token := self._environment.get("BUILDKIT_REMOTE_TOKEN", "").strip():
            return {"Authorization": f"Bearer {token}"}
        if self._parts.username is None:
            return {}
        pair = f"{unquote(self._parts.username)}:{unquote(self._parts.password or '')}"
        return {"Authorization": "Basic " + base64.b64encode(os.fsencode(pair)).decode()}

    def _has_aws_profile(self) -> bool:
        """obstore reads AWS's variables, but leaves the files under ~/.aws to boto3."""
        given = self._environment.get
        if given("AWS_ACCESS_KEY_ID") or given("AWS_SKIP_SIGNATURE"):
            return False
        file = given("AWS_SHARED_CREDENTIALS_FILE") or os.path.expanduser("~/.aws/credentials")
        return bool(given("AWS_PROFILE")) or os.path.isfile(file)


def explain(error: Exception) -> Unavailable:
    """A library's error in our own words."""
    if isinstance(error, Unavailable):
        return error
    status = re.search(r"status code: (\d{3})\b", str(error))
    if type(error).__name__ in ("PermissionDeniedError", "UnauthenticatedError"):
        return Unavailable("refused access")
    if status:
        return Unavailable(f"answered with HTTP status {status[1]}")
    if number := re.search(r"\(os error (\d{1,3})\)|Os \{\s*code: (\d{1,3})", str(error)):
        return Unavailable(f"cannot be used ({os.strerror(int(number[1] or number[2]))})")
    return Unavailable("cannot be reached with these settings and credentials")
