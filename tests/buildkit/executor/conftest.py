"""The two services, and a project that is set up to use either."""

import pytest

for needed in ("grpc", "google.protobuf", "zstandard"):
    pytest.importorskip(needed, reason="needs the extra executor")

from tests.buildkit.executor import real_server, stand_in  # noqa: E402
from tests.buildkit.remote_servers import isolate  # noqa: E402

# A busy machine must not look like a slow cluster, nor a small test like no work.
PATIENT = {"BUILDKIT_EXECUTOR_TIMEOUT": "120", "BUILDKIT_EXECUTOR_MIN_SECONDS": "0"}


@pytest.fixture(scope="session")
def worker_home(tmp_path_factory):
    return tmp_path_factory.mktemp("worker")


@pytest.fixture
def service(hello, worker_home):
    isolate(hello)
    with stand_in.serving(worker_home) as running:
        hello.env |= {"BUILDKIT_EXECUTOR": running.url, **PATIENT}
        yield running


@pytest.fixture(scope="session")
def casd(tmp_path_factory):
    if not real_server.find_program():
        pytest.skip("needs buildbox-casd on PATH, or its path in BUILDBOX_CASD")
    with real_server.running(tmp_path_factory.mktemp("casd"), jobs=16) as port:
        yield f"grpc://127.0.0.1:{port}"


@pytest.fixture
def client(project, casd):
    isolate(project)
    project.env |= {"BUILDKIT_EXECUTOR": casd, **PATIENT}
    return project
