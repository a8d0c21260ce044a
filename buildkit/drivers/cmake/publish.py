"""Checks a finished tree's binaries, publishes them, and records the build."""

from __future__ import annotations

import os
import time

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.binary import fatbin
from buildkit.binary.contents import Binary
from buildkit.binary.linked_stamps import read_just_made
from buildkit.compile.command import COMPILE
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.companions import Companions
from buildkit.drivers.cmake.presets import about_environment
from buildkit.drivers.cmake.tree import Configuration, Receipt, WorkTree
from buildkit.drivers.origin import head_commit, keep_sources
from buildkit.freshness import configured
from buildkit.observe import facts
from buildkit.project.foreign_files import looks_native
from buildkit.project.layout import hide_home, is_generated, is_within
from buildkit.project.settings import Request
from buildkit.store import artifacts
from buildkit.store.projects import put_steps
from buildkit.tools.ninja_graph import closure, makers


class Publisher:
    """`receipts` has one entry for each edge with a command that the request needs.

    `inputs` has the facts of all the steps, each fact once. Those about the environment are about
    that of `now`, before a preset has added to it.
    """

    def __init__(
        self,
        runner: Runner,
        tree: WorkTree,
        configuration: Configuration,
        receipts: dict[int, Receipt],
        now: facts.Snapshot,
    ) -> None:
        self.runner, self.project, self.layout = runner, runner.project, runner.layout
        self.configuration, self.receipts = configuration, receipts
        self.steps = [configuration["receipt"], *receipts.values()]
        tables = map(self.project.store.get_table, {step["system"] for step in self.steps})
        system = facts.merge(table or {"blind:": ""} for table in tables)
        self.inputs = facts.Inputs(
            facts.without_implied(facts.merge(step["sources"] for step in self.steps)),
            facts.without_implied(
                about_environment(system, now) if configuration["environment"] else system
            ),
        )
        self.warnings = list(filter(None, map(_warning_of, self.steps)))
        self._position = {index: at for at, index in enumerate(receipts, 1)}
        self._tree, self._companions = tree, Companions(self.layout, configuration, receipts)
        self._made_by = makers(configuration["graph"])
        self._made = {
            os.path.basename(name): self.layout.path(name)
            for receipt in receipts.values()
            for name in receipt["outputs"]
            if receipt["kind"] != COMPILE
        }

    def document(self, request: Request, reusable: bool) -> documents.Document:
        """Publishes the artifacts, and returns the build's record."""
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
        # A stored build does not serve while a copy that it made elsewhere is another build's.
        outputs = {name for step in self.receipts.values() for name in step["outputs"]}
        copies = [f"file:{name}" for name in outputs if not is_generated(name)]
        archs = {arch for manifest in manifests for arch in manifest["archs"]}
        keep_sources(self.project, self.layout, sources)
        document: documents.Document = {
            "time": time.time(),
            "commit": head_commit(self.layout.root),
            "request": request.description,
            "targets": request.targets,
            "toolchain": self.configuration["toolchain"],
            "remark": "; ".join(filter(None, [self._remark(archs), self.configuration["remark"]])),
            "artifacts": manifests,
            "warnings": self.warnings,
            "listings": {
                name: commands
                for name, commands in self.configuration["listings"].items()
                if not any(f"file:{name}" in step["sources"] for step in self.steps[1:])
            },
            "sources": sources,
            "system": {**self.inputs.system, **{fact: now.value(fact) for fact in copies}},
            **self._steps(),
        }
        if not reusable:
            document["system"]["blind:a custom target was asked for"] = ""
        self._note_unstamped_inputs(manifests)
        return document

    def _steps(self) -> documents.Document:
        graph, texts = self.configuration["graph"]["edges"], self._tree.receipts.texts
        names = [graph[index]["outputs"][0] for index in self.receipts]
        steps = {"": documents.encode(self.steps[0]), **{name: texts[name] for name in names}}
        blob, parts = put_steps(self.project.store, steps)
        tables = sorted({blob, *parts, *(step["system"] for step in self.steps)})
        return {"steps": blob, "tables": tables}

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
        bundle = self._bundle(manifest, path, sources, needed) if binary else {}
        return {**manifest, **bundle, "steps": [0, *(self._position[index] for index in needed)]}

    def _bundle(
        self, manifest: documents.Document, file: str, loaded: dict[str, str], needed: list[int]
    ) -> documents.Document:
        """A second artifact, laid out as the work tree is, if the target has plugins or data.

        Those can change while the target does not, so its fingerprint cannot name them.
        """
        if file.endswith(".a"):
            return {}
        paths, more = self._companions.of(file, needed)
        linked = set(map(os.path.realpath, loaded.values()))
        sources = {
            path: path
            for path in paths - {file}
            if os.path.exists(path)
            if os.path.realpath(path) not in linked or ".so" not in os.path.basename(path)
        }
        if not sources:
            return {}
        sources[file] = file
        for name, path in list(sources.items()):  # Each finds its libraries beside itself.
            if looks_native(path) and (binary := read_just_made(path)):
                libraries: dict[str, str] = {}
                self._add_libraries(binary, libraries)
                beside = (os.path.join(os.path.dirname(name), leaf) for leaf in libraries)
                sources.update(zip(beside, libraries.values(), strict=True))
        common = os.path.commonpath([os.path.dirname(name) for name in sources])

        def placed(name: str) -> str:
            return f"{manifest['fingerprint']}/{os.path.relpath(name, common)}"

        links = {}
        for name in [name for name, path in sources.items() if os.path.isdir(path)]:
            to = os.path.realpath(sources.pop(name))
            is_carried = is_within(to, common) and any(is_within(each, to) for each in sources)
            links[placed(name)] = os.path.relpath(to, os.path.dirname(name)) if is_carried else to
        sources = {placed(name): path for name, path in sources.items()}
        files = {name: self.project.digests.file(path) or "" for name, path in sources.items()}
        bundle = {
            "fingerprint": documents.digest_value(["bundle", files, links]),
            "target": manifest["target"],
            "file": placed(file),
            "files": files,
            "links": links,
        }
        artifacts.publish(self.project.store, self.project.digests, bundle, sources)
        return {"bundle": {**bundle, "steps": [self._position[index] for index in more]}}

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

    def _remark(self, archs: set[str]) -> str:
        configuration = self.configuration
        if archs:
            asked = {arch.partition("-")[0] for arch in configuration["archs"]}
            remark = f"CUDA for {', '.join(fatbin.in_order(archs))}"
            if (
                all(arch[0].isdigit() for arch in asked)
                and asked
                and asked != {name.partition("_")[2] for name in archs}
            ):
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
