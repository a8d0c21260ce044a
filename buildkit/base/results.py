"""What a build returns."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path


class Artifact:
    """A target's read-only file in the store."""

    __slots__ = ("_path", "fingerprint", "target")

    def __init__(self, target: str, path: str, fingerprint: str) -> None:
        self.target = target
        self.fingerprint = fingerprint
        self._path = path

    @property
    def path(self) -> Path:
        from pathlib import Path  # Slow to import, and a build with nothing to do never needs it.

        return Path(self._path)

    def __fspath__(self) -> str:
        return self._path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Artifact) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Artifact({self.target!r}, {self._path!r}, {self.fingerprint!r})"


class BuildResult:
    """The artifacts of a build, and the sources that a compiler ran on to make them."""

    __slots__ = ("artifacts", "compiled")

    def __init__(self, artifacts: list[Artifact], compiled: list[str]) -> None:
        self.artifacts = artifacts
        self.compiled = compiled

    def __repr__(self) -> str:
        return f"BuildResult({self.artifacts!r}, {self.compiled!r})"
