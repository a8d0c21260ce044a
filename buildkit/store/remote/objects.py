"""The shared cache's interface to a service, and its implementation over obstore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol

from buildkit.store.remote.errors import Unavailable

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_BAD_CREDENTIALS = re.compile(r"<Code>(?!AccessDenied<)|perform: s3:GetObject|Error performing P")


class Objects(Protocol):
    """Each call blocks, and raises FileNotFoundError if there is no such object or place."""

    def head(self, name: str) -> None: ...

    def get(self, name: str, most: int) -> Iterator[bytes]:
        """The caller stops reading after `most` bytes."""

    def put(self, name: str, data: bytes) -> None: ...

    def close(self) -> None: ...


class StoreObjects:
    """With `hides_absence`, 403 is the answer for a missing key to a caller who may not list."""

    def __init__(self, store: ObjectStore, hides_absence: bool = False) -> None:
        self._store, self._hides_absence = store, hides_absence

    @contextmanager
    def _asking(self, reads: bool) -> Iterator[None]:
        from obstore.exceptions import NotFoundError, PermissionDeniedError

        try:
            yield
        except NotFoundError:
            raise FileNotFoundError from None
        except PermissionDeniedError as error:
            if reads and self._hides_absence and not _BAD_CREDENTIALS.search(str(error)):
                raise FileNotFoundError from None
            raise Unavailable("refused access") from None

    def head(self, name: str) -> None:
        with self._asking(reads=True):
            self._store.head(name)

    def get(self, name: str, most: int) -> Iterator[bytes]:
        with self._asking(reads=True):
            yield from map(bytes, self._store.get(name).stream(64 << 10))

    def put(self, name: str, data: bytes) -> None:
        with self._asking(reads=False):
            self._store.put(name, data, use_multipart=False)

    def close(self) -> None:
        pass


def open_cloud(url: str, environment: Mapping[str, str]) -> StoreObjects:
    from obstore import store

    pause = timedelta(milliseconds=100)
    options: dict[str, Any] = {
        "client_options": {"allow_http": True, "timeout": timedelta(minutes=10)},
        "retry_config": {
            "max_retries": 2,
            "retry_timeout": timedelta(seconds=30),
            "backoff": {"init_backoff": pause, "max_backoff": 4 * pause, "base": 2},
        },
    }
    scheme = url.partition(":")[0].lower()
    if scheme == "s3":
        options |= _aws_options(environment)
    return StoreObjects(store.from_url(url, **options), hides_absence=scheme in ("s3", "gs"))


def _aws_options(environment: Mapping[str, str]) -> dict[str, Any]:
    """obstore reads most of AWS's variables, but leaves the files under ~/.aws to boto3."""
    given = environment.get
    options: dict[str, Any] = {"endpoint": given("AWS_ENDPOINT_URL_S3")}
    files = [
        given("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials",
        given("AWS_CONFIG_FILE") or "~/.aws/config",
    ]
    has_files = any(os.path.isfile(os.path.expanduser(file)) for file in files)
    if (given("AWS_PROFILE") or has_files) and find_spec("boto3"):
        from botocore.session import Session  # type: ignore[import-untyped]
        from obstore.auth.boto3 import Boto3CredentialProvider

        session = Session()
        profile = session.get_scoped_config()
        is_given = (
            given("AWS_ENDPOINT_URL_S3") or given("AWS_ENDPOINT_URL") or given("AWS_ENDPOINT")
        )
        if not is_given and not session.get_config_variable("ignore_configured_endpoint_urls"):
            services = session.full_config.get("services", {}).get(profile.get("services"), {})
            own = services.get("s3", {}).get("endpoint_url")
            options["endpoint"] = own or profile.get("endpoint_url")
        if not given("AWS_REGION") and not given("AWS_DEFAULT_REGION"):
            options["region"] = profile.get("region")
        if not given("AWS_ACCESS_KEY_ID") and not given("AWS_SKIP_SIGNATURE"):
            options["credential_provider"] = Boto3CredentialProvider(session)
    return {name: value for name, value in options.items() if value}
