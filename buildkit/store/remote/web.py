"""Keeps the shared cache's objects on a web server, with GET, HEAD and PUT.

obstore's client would refuse a reply with no Content-Length, as any chunked one is.
"""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from buildkit.store.remote.errors import Unavailable

_RETRIES = urllib3.Retry(
    connect=2,
    read=2,
    status=2,
    other=0,
    redirect=10,
    total=None,
    backoff_factor=0.1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,
)
_LONGEST_EXCUSE = 4096


def _basic(parts: SplitResult) -> str:
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return "Basic " + base64.b64encode(os.fsencode(pair)).decode()


def _pool(parts: SplitResult) -> urllib3.PoolManager:
    proxies = {} if proxy_bypass(parts.netloc) else getproxies()
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return urllib3.PoolManager(maxsize=32)
    through = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    headers = {"Proxy-Authorization": _basic(through)} if through.username else {}
    return urllib3.ProxyManager(through.geturl(), proxy_headers=headers, maxsize=32)


class WebObjects:
    def __init__(self, parts: SplitResult, token: str) -> None:
        self._headers = {"Authorization": _basic(parts)} if parts.username is not None else {}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._base = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self._pool = _pool(self._base)

    def _send(self, method: str, name: str, data: bytes | None = None) -> urllib3.BaseHTTPResponse:
        url = self._base._replace(path=f"{self._base.path.rstrip('/')}/{name}").geturl()
        return self._pool.request(
            method,
            url,
            body=data,
            headers=self._headers,
            retries=_RETRIES,
            timeout=600,
            preload_content=False,
        )

    def _status(self, response: urllib3.BaseHTTPResponse) -> int:
        """Reads a little of the reply, which frees the connection if that is all of it."""
        said = response.read(_LONGEST_EXCUSE, decode_content=False)
        response.close()
        # An S3 bucket behind this URL hides a missing key from a caller who may not list it.
        is_hidden = response.status == 403 and b"<Code>AccessDenied</Code>" in said
        return 410 if is_hidden else response.status

    def head(self, name: str) -> None:
        # A HEAD has no body to tell the kinds of 403 apart. The PUT that follows will.
        status = self._status(self._send("HEAD", name))
        _check(404 if status in (403, 405, 410) else status)

    def get(self, name: str, most: int) -> Iterator[bytes]:
        response = self._send("GET", name)
        try:
            if response.status != 200:
                status = self._status(response)
                _check(404 if status in (204, 410) else status)
            yield from response.stream(64 << 10)
        finally:
            response.close()

    def put(self, name: str, data: bytes) -> None:
        status = self._status(self._send("PUT", name, data))
        if status in (404, 409):  # A WebDAV server wants each folder made first.
            for folder in ["", *(name[: at + 1] for at, char in enumerate(name) if char == "/")]:
                self._status(self._send("MKCOL", folder))
            status = self._status(self._send("PUT", name, data))
        _check(403 if status == 410 else status)

    def close(self) -> None:
        self._pool.clear()


def _check(status: int) -> None:
    if status == 404:
        raise FileNotFoundError
    if status in (401, 403):
        raise Unavailable("refused access")
    if not 200 <= status < 300:
        raise Unavailable(f"answered with HTTP status {status}")
