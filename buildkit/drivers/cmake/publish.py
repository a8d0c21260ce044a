"""Checks a finished tree's binaries, publishes them, and records the build."""

from __future__ import annotations

import os
import subprocess
import time

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.binary import fatbin
from buildkit.binary.contents import Binary
from buildkit.binary.linked_stamps import read_just_made
from buildkit.compile.command import COMPILE
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.tree import Configuration, Receipt, WorkTree
from buildkit.freshness import configured
from buildkit.observe import facts
from buildkit.project.layout import hide_home, is_in_project
from buildkit.project.settings import Request
from buildkit.store import artifacts
from buildkit.store.projects import Record
from buildkit.tools.ninja_graph import closure, makers

_LARGEST_KEPT_SOURCE = 4 << 20


class Publisher:
    """`receipts` has one entry for each edge with a command that the request needs.

    `inputs` has the facts of all the steps, each fact once.
    """

    def __init__(
        self,
        runner: Runner,
        tree: WorkTree,
        configuration: Configuration,
        receipts: dict[int, Receipt],
    ) -> None:
        self.runner, self.project, self.layout = runner, runner.project, runner.layout
        self.configuration, self.receipts = configuration, receipts
        self.steps = [configuration["receipt"], *receipts.values()]
        tables = map(self.project.store.get_table, {step["system"] for step in self.steps})
        self.inputs = facts.Inputs(
            facts.without_implied(facts.merge(step["sources"] for step in self.steps)),
            facts.without_implied(facts.merge(table or {"blind:": ""} for table in tables)),
        )
        self.warnings = list(filter(None, map(_warning_of, self.steps)))
        self._position = {index: at for at, index in enumerate(receipts, 1)}
        self._tree = tree
        self._made_by = makers(configuration["graph"])
        self._made = {
            os.path.basename(name): self.layout.path(name)
            for receipt in receipts.values()
            for name in receipt["outputs"]
            if receipt["kind"] != COMPILE
        }

    def record(self, request: Request, reusable: bool) -> Record:
        store = self.project.store
        binaries = {
            target: file
            for target, file in sorted(self.configuration["targets"].items())
            if self._made_by.get(file) in self.receipts
        }
        only_named = bool(request.targets) and set(request.targets) <= set(binaries)
        manifests = [
            {
                **self._publish(target, file),
                "requested": not only_named or target in request.targets,
            }
            for target, file in binaries.items()
        ]
        sources, now = facts.without_generated(self.inputs.sources), self.runner.cache.sources_now()
        outputs = (name for step in self.receipts.values() for name in step["outputs"])
        for name in filter(is_in_project, outputs):  # A file that a step leaves among the sources.
            sources[f"file:{name}"] = now.value(f"file:{name}")
        self._keep_sources(sources)
        document: documents.Document = {
            "time": time.time(),
            "commit": _commit(self.layout.root),
            "request": request.description,
            "targets": request.targets,
            "toolchain": self.configuration["toolchain"],
            "remark": self._remark({arch for m in manifests for arch in m["archs"]}),
            "artifacts": manifests,
            "warnings": self.warnings,
            "sources": sources,
            "system": dict(self.inputs.system),
            "steps": store.put(self._steps_text()),
        }
        if not reusable:
            document["system"]["blind:a custom target was asked for"] = ""
        self._note_unstamped_inputs(manifests)
        return self.project.add_record(request, document)

    def _steps_text(self) -> bytes:
        graph, texts = self.configuration["graph"]["edges"], self._tree.receipts.texts
        steps = [texts[graph[index]["outputs"][0]] for index in self.receipts]
        return b'{"steps":[%b]}' % b",".join([documents.encode(self.steps[0]), *steps])

    def _note_unstamped_inputs(self, manifests: list[documents.Document]) -> None:
        read = {
            at: facts.without_generated(step["sources"])
            for at, step in enumerate(self.steps)
            if step["kind"] != COMPILE
        }
        binaries = {
            each["fingerprint"]: facts.merge(read[at] for at in each["steps"][1:] if at in read)
            for each in manifests
        }
        configured.note(self._tree.path, read[0], binaries)

    def _publish(self, target: str, file: str) -> documents.Document:
        path = os.path.join(self._tree.path, file)
        needs = closure(self.configuration["graph"], [self._made_by[file]])
        needed = [index for index in needs if index in self.receipts]
        binary = read_just_made(path)
        sources = {os.path.basename(path): path}
        units = []
        if binary:
            units = self._checked_units(target, binary, [self.receipts[index] for index in needed])
            self._add_libraries(binary, sources)
        files = {name: self.project.digests.file(at) or "" for name, at in sources.items()}
        if not all(files.values()):
            raise BuildFailed(
                f"cannot publish {target}",
                f"its steps succeeded, but {path} or a library that it loads is not there",
                "check the target's POST_BUILD commands",
            )
        # With no link note, stamps alone would name two different binaries alike.
        vouched = binary and (binary.kind == "archive" or binary.link_stamp)
        fingerprint = binary.fingerprint if binary and vouched else None
        manifest = {
            "fingerprint": fingerprint or documents.digest_value(files),
            "target": target,
            "file": os.path.basename(path),
            "files": files,
            "archs": binary.archs if binary else [],
        }
        artifacts.publish(
            self.project.store, self.project.digests, {**manifest, "units": units}, sources
        )
        return {**manifest, "steps": [0, *(self._position[index] for index in needed)]}

    def _checked_units(self, target: str, binary: Binary, receipts: list[Receipt]) -> list[str]:
        """The sources of the units in `binary`, none of which may be another build of ours."""
        expected = {r["stamp"]: hide_home(r["source"]) for r in receipts if r["stamp"]}
        ours = set(expected.values())
        for stamp in binary.stamps:
            if stamp.digest not in expected and stamp.source and stamp.source in ours:
                raise BuildFailed(
                    f"{target} holds another build of {stamp.source}",
                    "the stamp in the binary is not the one of the object that was just made",
                    "look for a prebuilt copy of that object among the link's inputs",
                )
        sources = (expected.get(stamp.digest) or stamp.source for stamp in binary.all_stamps)
        return sorted(filter(None, sources))

    def _add_libraries(self, binary: Binary, sources: dict[str, str]) -> None:
        for name in binary.needed:
            if name in self._made and name not in sources:
                sources[name] = self._made[name]
                if library := read_just_made(sources[name]):
                    self._add_libraries(library, sources)

    def _keep_sources(self, sources: facts.Facts) -> None:
        """The text of a build's inputs, committed or not, so that two builds can be compared."""
        store = self.project.store
        for name, digest in facts.named(sources, "file").items():
            wanted = is_in_project(name) and not name.startswith(".git/") and len(digest) == 64
            if not wanted or os.access(store.blob_path(digest), os.F_OK):
                continue
            path = self.layout.path(name)
            if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_KEPT_SOURCE:
                store.put_file(path, digest)

    def _remark(self, archs: set[str]) -> str:
        configuration = self.configuration
        if archs:
            asked = {arch.partition("-")[0] for arch in configuration["archs"]}
            remark = f"CUDA for {', '.join(fatbin.in_order(archs))}"
            if asked and asked != {name.partition("_")[2] for name in archs}:
                return f"{remark} (the project's own choice)"
            return (
                f"{remark} ({configuration['why_archs']})" if configuration["why_archs"] else remark
            )
        return "" if configuration["nvcc"] else "no CUDA was compiled (no nvcc)"


def _warning_of(receipt: Receipt) -> dict[str, str] | None:
    """What a step printed, if it is worth showing again."""
    stdout = receipt["stdout"] if receipt["kind"] == COMPILE else ""
    if not (stdout + receipt["stderr"]).strip():
        return None
    said = {"stdout": stdout, "stderr": receipt["stderr"]}
    return {
        "kind": receipt["kind"],
        "source": receipt["source"],
        "output": receipt["output"],
        **said,
    }


def _commit(root: str) -> str:
    try:
        done = subprocess.run(["git", "-C", root, "rev-parse", "HEAD"], capture_output=True)
    except OSError:
        return ""
    return done.stdout.decode().strip() if done.returncode == 0 else ""
