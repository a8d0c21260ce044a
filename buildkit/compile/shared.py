"""Exchanges the results of steps with the shared cache.

Nothing here decides that a result applies. A fetched result is only added to the local store, where
`StepCache.restore` checks its facts like those of any other. They are tried here first just to save
downloading files that would be of no use.

    unit = {result: as in the store, sizes: {digest: bytes}}, sealed as a "unit" by the step's key

In the store, a fetched result also has `signer`: the key that was checked, or "". It is never sent
on, so nobody signs what they did not build.
"""

from __future__ import annotations

import os
from tempfile import TemporaryDirectory

from buildkit.base.documents import Document
from buildkit.compile.cache import Step, StepCache
from buildkit.project.layout import is_generated
from buildkit.store import units
from buildkit.store.projects import Project, Record
from buildkit.store.remote import sent
from buildkit.store.remote.parcels import Blob
from buildkit.store.remote.remote import Remote
from buildkit.store.remote.seals import (
    LARGEST_DOCUMENT,
    LARGEST_FILE,
    Refused,
    is_digest,
    is_size,
    is_text,
)

_KIND = "unit"
_FIELDS = ("sources", "system", "outputs", "stamp", "stdout", "stderr", "peak")
_BYPRODUCTS = (".d", ".dwo", ".gcno", ".map", ".su")


def _is_table(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return all(is_text(text) and "\0" not in text for text in (*value, *value.values()))


def _is_confined(outputs: Document, output: str, depfile: str) -> bool:
    """Whether a result writes the step's output, and only what a compiler leaves with that."""
    stem, folder = os.path.splitext(output)[0] + ".", os.path.dirname(output)

    def allowed(name: str) -> bool:
        beside = name.startswith(stem) and os.path.dirname(name) == folder
        is_map = is_generated(name) and name.endswith(".map") and ".." not in name
        return name in (output, depfile) or is_map or (beside and name.endswith(_BYPRODUCTS))

    return output in outputs and all(map(allowed, outputs))


def _vetted(unit: Document, output: str, depfile: str) -> tuple[Document, Blob, list[Blob]]:
    """A stranger's result, with its table of system facts and its outputs."""
    try:
        result, sizes = {field: unit["result"][field] for field in _FIELDS}, unit["sizes"]
        table = Blob(result["system"], sizes[result["system"]])
        listed = list(result["outputs"].values())
        files = [Blob(each["digest"], sizes[each["digest"]]) for each in listed]
        texts = [table, *(blob for blob, each in zip(files, listed, strict=True) if each["text"])]
        well_formed = (
            _is_table(result["sources"])
            and _is_table(dict.fromkeys(result["outputs"], ""))
            and all(is_text(result[field]) for field in ("stamp", "stdout", "stderr"))
            and is_size(result["peak"], 1 << 50)
            and all(type(each["executable"]) is bool for each in listed)
            and all(is_digest(blob.digest) for blob in (table, *files))
        )
    except (KeyError, TypeError, AttributeError):
        well_formed = False
    if not well_formed:
        raise Refused("is malformed")
    if not (
        all(is_size(blob.size) for blob in files)
        and sum(blob.size for blob in files) <= LARGEST_FILE
        and all(is_size(blob.size, LARGEST_DOCUMENT) for blob in texts)
    ):
        raise Refused("is larger than it may be")
    if not _is_confined(result["outputs"], output, depfile):
        raise Refused("names a file that the step does not write")
    if type(seconds := unit["result"].get("seconds")) is float and 0 <= seconds < 1e7:
        result["seconds"] = seconds
    return result, table, files


class SharedSteps:
    def __init__(self, project: Project, remote: Remote) -> None:
        self.project, self.store, self.remote = project, project.store, remote
        self._offered: set[str] = set()

    def restore(self, cache: StepCache, key: str, step: Step, depfile: str) -> bool:
        lines: list[bytes] = []
        if not self.remote.transport.lost:
            with self.remote.tolerating(step.event.label):
                lines = self.remote.fetch_lines(f"units/{key}")
        refusals = []
        for line in lines:
            try:
                unit, signer = self.remote.keys.unseal(line, _KIND, key)
                result, table, files = _vetted(unit, step.event.output, depfile)
            except Refused as refusal:
                refusals.append(refusal)  # Worth a warning only if no other line serves.
                continue
            with self.remote.tolerating(step.event.label):
                if cache.sources_now().holds(result["sources"]) and self._holds(cache, table):
                    self._fetch(files)
                    units.add(self.store, key, {**result, "signer": signer})
                    if cache.restore(key, step):
                        return True
        if refusals:
            with self.remote.tolerating(step.event.label):
                raise refusals[0]
        return False

    def _holds(self, cache: StepCache, table: Blob) -> bool:
        self._fetch([table])
        try:
            if _is_table(self.store.get_table(table.digest) or {}):
                return cache.system_holds(table.digest)
        except ValueError:
            pass
        raise Refused("is malformed")

    def _fetch(self, blobs: list[Blob]) -> None:
        has = self.project.digests.file
        wanted = [blob for blob in blobs if has(self.store.blob_path(blob.digest)) != blob.digest]
        with TemporaryDirectory(dir=self.store.path("tmp"), ignore_cleanup_errors=True) as folder:
            files = {f"{folder}/{blob.digest}": blob for blob in wanted}
            self.remote.fetch_files(files)
            if not all(self.store.put_file(path, blob.digest) for path, blob in files.items()):
                raise Refused("is damaged")

    def offer(self, entry: str, output: str) -> None:
        """Sends a stored result in the background. `entry` is its path from the store's top."""
        if not self.remote.writable or self.remote.transport.lost or entry in self._offered:
            return
        self._offered.add(entry)
        stored = self.store.read_document(self.store.path(entry), units.VERSION)
        if stored is None or "signer" in stored:
            return
        outputs = stored["outputs"]
        depfile = next((name for name, each in outputs.items() if each["text"]), "")
        digests = [stored["system"], *(each["digest"] for each in outputs.values())]
        try:
            sizes = {digest: os.path.getsize(self.store.blob_path(digest)) for digest in digests}
            result = {field: stored[field] for field in (*_FIELDS, "seconds") if field in stored}
            unit = {"result": result, "sizes": sizes}
            _vetted(unit, output, depfile)
        except (OSError, Refused):
            return  # No reader would take it.
        key = os.path.basename(os.path.dirname(entry))
        files = {self.store.blob_path(digest): Blob(digest, size) for digest, size in sizes.items()}
        self.remote.send_result(key, self.remote.keys.seal(_KIND, key, unit), files)

    def offer_build(self, record: Record) -> None:
        """Sends a build's artifacts, and the results that it had no need to look up."""
        if not self.remote.writable or not sent.is_unsent(self.project, record):
            return
        steps = [step for step in record.steps() or () if step["entry"]]
        for step in steps:
            self.offer(step["entry"], step["output"])
        if all(self._is_vouched_for(step["entry"]) for step in steps):
            for manifest in record.manifests:
                self.remote.send_artifact(manifest)
        if self.remote.flush():
            sent.note_sent(self.project, record)

    def _is_vouched_for(self, entry: str) -> bool:
        """False for a result that was fetched before the present keys were set."""
        stored = self.store.read_document(self.store.path(entry), units.VERSION) or {}
        return "signer" not in stored or self.remote.keys.accepts(stored["signer"])
