"""What a build came to, as a result, a JSON document and text. On the start-up path."""

from __future__ import annotations

import sys

from buildkit.base import documents
from buildkit.base.errors import printable
from buildkit.base.results import BuildResult
from buildkit.freshness import configured

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.documents import Document
    from buildkit.store.projects import Project, Record


class Outcome:
    def __init__(
        self, record: Record, compiled: list[str], reused: int = 0, remote_passes: int = 0
    ) -> None:
        self.record, self.compiled, self.reused = record, compiled, reused
        self.remote_passes = remote_passes
        self.manifests = [manifest for manifest in record.manifests if manifest["requested"]]
        self.tree_is_behind = False

    @classmethod
    def from_store(cls, project: Project, record: Record) -> Outcome:
        outcome, tree = cls(record, []), project.layout(record.document["request"]["profile"]).tree
        outcome.tree_is_behind = configured.is_behind(tree or "", record.id)
        return outcome

    def result(self) -> BuildResult:
        return BuildResult([self.record.artifact(m) for m in self.manifests], self.compiled)

    def show(self, as_json: bool, diagnostics: list[Document]) -> None:
        if as_json:
            print(printable(self.summary()), file=sys.stderr)
            print(documents.encode({**self.document(), "diagnostics": diagnostics}).decode())
        else:
            print(self.text())
        sys.stdout.flush()

    def document(self) -> Document:
        artifacts = [
            {"target": each.target, "path": each.__fspath__(), "fingerprint": each.fingerprint}
            for each in self.result().artifacts
        ]
        return {
            "artifacts": artifacts,
            "compiled": self.compiled,
            "diagnostics": [],
            "build": self.record.id,
            "tree_is_behind": self.tree_is_behind,
            "remote_passes": self.remote_passes,
        }

    def summary(self) -> str:
        """The build's last line."""
        if self.compiled or self.reused:
            done = f"compiled {len(self.compiled)}, reused {self.reused}"
            done += f", {self.remote_passes} passes ran remotely" if self.remote_passes else ""
        else:
            done = "up to date"
        behind = "the work tree is behind (`buildkit test` or --tree updates it)"
        parts = [done, self.record.document["remark"], behind * self.tree_is_behind]
        return f"{self.record.document['request']['profile']}: {'; '.join(filter(None, parts))}"

    def text(self) -> str:
        artifacts = self.result().artifacts
        width = max((len(each.target) for each in artifacts), default=0)
        lines = [f"{each.target:<{width}}  {each.__fspath__()}" for each in artifacts]
        return printable("\n".join([*lines, self.summary()]))
