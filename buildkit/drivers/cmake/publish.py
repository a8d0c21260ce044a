"""Checks a finished tree's binaries, publishes them, and records the build."""

from __future__ import annotations

import os
import subprocess
import time

from buildkit import documents
from buildkit.binary import fatbin
from buildkit.binary.contents import Binary, read_if_binary
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.graph import closure, makers
from buildkit.drivers.cmake.tree import Configuration, Receipt
from buildkit.errors import BuildFailed
from buildkit.inputs import facts
from buildkit.inputs.layout import is_in_project
from buildkit.inputs.settings import Request
from buildkit.store import artifacts
from buildkit.store.projects import Record

_LARGEST_KEPT_SOURCE = 4 << 20


class Publisher:
    """`receipts` has one entry for each edge with a command that the request needs."""

    def __init__(
        self, runner: Runner, configuration: Configuration, receipts: dict[int, Receipt]
    ) -> None:
        self.runner, self.project, self.layout = runner, runner.project, runner.layout
        self.configuration, self.receipts = configuration, receipts
        self.steps = [configuration["receipt"], *receipts.values()]
        self._position = {index: at for at, index in enumerate(receipts, 1)}
        self._tree = self.layout.tree or self.layout.root
        self._made_by = makers(configuration["graph"])
        self._made = {
            os.path.basename(name): self.layout.path(name)
            for receipt in receipts.values()
            for name in receipt["outputs"]
            if receipt["kind"] != "compile"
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
        sources = facts.without_generated(facts.merge(step["sources"] for step in self.steps))
        for step in self.receipts.values():  # A file that a step leaves among the sources.
            outside = [n for n in step["outputs"] if is_in_project(n)]
            now = self.runner.cache.sources_now()
            sources.update({f"file:{name}": now.value(f"file:{name}") for name in outside})
        tables = {step["system"] for step in self.steps}
        self._keep_sources(sources)
        fields = ("kind", "source", "output", "command", "sources", "system", "outputs", "entry")
        steps = [{field: dict(step)[field] for field in fields} for step in self.steps]
        document: documents.Document = {
            "time": time.time(),
            "commit": _commit(self.layout.root),
            "request": request.description,
            "targets": request.targets,
            "toolchain": self.configuration["toolchain"],
            "remark": self._remark({arch for m in manifests for arch in m["archs"]}),
            "artifacts": manifests,
            "warnings": [warning for step in self.steps if (warning := warning_of(step))],
            "sources": sources,
            "system": facts.merge(store.get_table(table) or {"blind:": ""} for table in tables),
            "steps": store.put_table({"steps": steps}),
        }
        if not reusable:
            document["system"]["blind:a custom target was asked for"] = ""
        return self.project.add_record(request, document)

    def _publish(self, target: str, file: str) -> documents.Document:
        path = os.path.join(self._tree, file)
        needs = closure(self.configuration["graph"], [self._made_by[file]])
        needed = [index for index in needs if index in self.receipts]
        binary = read_if_binary(path)
        sources = {os.path.basename(path): path}
        if binary:
            self._check_stamps(target, binary, [self.receipts[index] for index in needed])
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
        units = [stamp.source for stamp in binary.units] if binary else []
        artifacts.publish(
            self.project.store, self.project.digests, {**manifest, "units": units}, sources
        )
        return {**manifest, "steps": [0, *(self._position[index] for index in needed)]}

    def _check_stamps(self, target: str, binary: Binary, receipts: list[Receipt]) -> None:
        expected = {receipt["stamp"] for receipt in receipts}
        ours = {receipt["source"] for receipt in receipts if receipt["stamp"]}
        for stamp in binary.stamps:
            if stamp.source and stamp.source in ours and stamp.digest not in expected:
                raise BuildFailed(
                    f"{target} holds another build of {stamp.source}",
                    "the stamp in the binary is not the one of the object that was just made",
                    "look for a prebuilt copy of that object among the link's inputs",
                )

    def _add_libraries(self, binary: Binary, sources: dict[str, str]) -> None:
        for name in binary.needed:
            if name in self._made and name not in sources:
                sources[name] = self._made[name]
                if library := read_if_binary(sources[name]):
                    self._add_libraries(library, sources)

    def _keep_sources(self, sources: facts.Facts) -> None:
        """The text of a build's inputs, committed or not, so that two builds can be compared."""
        store = self.project.store
        for name, digest in facts.named(sources, "file").items():
            path = self.layout.path(name)
            wanted = is_in_project(name) and not name.startswith(".git/") and len(digest) == 64
            if not wanted or os.path.exists(store.blob_path(digest)):
                continue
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


def warning_of(receipt: Receipt) -> dict[str, str] | None:
    """What a step printed, if it is worth showing again."""
    stdout = receipt["stdout"] if receipt["kind"] == "compile" else ""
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
