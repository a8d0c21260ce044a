"""Builds CMake and CUDA projects by content, and proves which sources a binary was made from.

Only the names in `__all__` are public. They load on first use, so importing this costs nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.api import assert_fresh, build, locate
    from buildkit.base.errors import BuildkitError, StaleBuildError
    from buildkit.base.results import Artifact, BuildResult
    from buildkit.cupy_module import raw_module

__version__ = "0.1.0"
__all__ = [
    "Artifact",
    "BuildResult",
    "BuildkitError",
    "StaleBuildError",
    "assert_fresh",
    "build",
    "locate",
    "raw_module",
]

_HOMES = {
    "Artifact": "base.results",
    "BuildResult": "base.results",
    "BuildkitError": "base.errors",
    "StaleBuildError": "base.errors",
    "assert_fresh": "api",
    "build": "api",
    "locate": "api",
    "raw_module": "cupy_module",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'buildkit' has no attribute {name!r}")
    return getattr(__import__(f"buildkit.{_HOMES[name]}", fromlist=[name]), name)
