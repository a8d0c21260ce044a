"""Servers on loopback for the shared cache: moto's S3 and a plain HTTP cache, with faults.

Also the machines that use them.
"""

import itertools
import json
import logging
import os
import shutil
import threading
from contextlib import contextmanager

import pytest

for needed in ("obstore", "zstandard", "cryptography", "moto"):
    pytest.importorskip(needed, reason="needs the extras remote and test")

from werkzeug.serving import make_server  # noqa: E402
from werkzeug.test import Client  # noqa: E402
from werkzeug.wrappers import Request, Response  # noqa: E402

SECRET, TOKEN = "dummy-secret-4f1c9a", "dummy-token-77be02"
_NUMBERS = itertools.count()


def another_machine(first, **settings):
    name = f"machine{next(_NUMBERS)}"
    other = first.clone(name, store=first.root.parent / f"{name}-store")
    shutil.copytree(first.store / "v1/tools", other.store / "v1/tools")
    (home := first.root.parent / f"{name}-home").mkdir()
    other.env |= {"HOME": str(home), **{key: str(value) for key, value in settings.items()}}
    return other


def warnings(stderr):
    return [line for line in stderr.splitlines() if "warning:" in line]


def compile_one(machine, **settings):
    """Whether main.c was a hit, and the warnings. One step is much cheaper than a build."""
    (events := machine.store / f"events{next(_NUMBERS)}").touch()
    command = ["gcc", "-Ia", "-Ib", "-MD", "-c", "main.c", "-o", "main.o"]
    done = machine.launch(*command, env={"BUILDKIT_EVENTS": events, **settings})
    assert "Traceback" not in done.stderr and SECRET not in done.stderr and TOKEN not in done.stderr
    return json.loads(events.read_text())["outcome"] == "hit", warnings(done.stderr)


class Server:
    """`fault` takes a request, and may answer in the application's place."""

    def __init__(self, application):
        self.application, self.fault, self.requests = application, None, []
        self.stopped = threading.Event()
        self.busy = self.busiest = 0

    def __call__(self, environ, start_response):
        request = Request(environ, populate_request=False)
        self.requests.append(request)
        self.busy += 1
        self.busiest = max(self.busiest, self.busy)
        answer = self.fault(request) if self.fault else None
        self.busy -= 1
        return (answer or self.application)(environ, start_response)

    def paths(self, method):
        return [request.path for request in self.requests if request.method == method]

    def delay(self, seconds):
        self.stopped.wait(seconds)


@contextmanager
def serving(application):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(application)
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.address = f"127.0.0.1:{listener.server_port}"
    threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        server.stopped.set()
        listener.shutdown()


def s3_application(bucket):
    from moto.server import create_backend_app

    application = create_backend_app("s3")
    assert Client(application).put(f"http://127.0.0.1/{bucket}").status_code == 200
    return application


def plain_application():
    """Knows GET, HEAD and PUT, and cannot list."""
    objects = {}

    @Request.application
    def application(request):
        headers = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if request.method == "PUT":
            objects[request.path] = request.get_data()
            return Response(status=201, headers=headers)
        if request.method not in ("GET", "HEAD"):
            return Response(status=405)
        found = objects.get(request.path)
        return Response(status=404) if found is None else Response(found, headers=headers)

    return application


def isolate(workspace):
    """No credential, endpoint or proxy of whoever runs the tests reaches a client."""
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "SERVICE_ACCOUNT", "IDENTITY_", "MSI_")
    workspace.env = {
        name: value
        for name, value in workspace.env.items()
        if not name.startswith(clouds) and not name.lower().endswith("_proxy")
    }
    workspace.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}


def s3_settings(address, bucket):
    return {
        "BUILDKIT_REMOTE": f"s3://{bucket}/team/cache",
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
    }
