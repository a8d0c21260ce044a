"""`prover.Cluster` on a real local Ray with two workers."""

import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.prover.support import run


@pytest.mark.slow
def test_on_a_local_cluster():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("ray is not installed")
    # Ray has no authentication, so where it can be arranged it gets a network with only loopback.
    isolate = ["unshare", "--map-root-user", "--net"]
    isolated = shutil.which("unshare") and not run(*isolate, "true", status=None).returncode
    with tempfile.TemporaryDirectory() as folder:  # Short, for Ray's sockets.
        # Without this file Ray asks the clouds' metadata services where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": folder,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "OWN_NETWORK": "1" if isolated else "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system: use loopback.
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        scenario = [sys.executable, "-m", "tests.prover.cluster_scenario", folder]
        run(*(isolate if isolated else ()), *scenario, env=environment, timeout=600)
