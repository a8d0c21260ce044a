"""Spells a command and its files as an Action, in the one order that the protocol allows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from buildkit.store.remote.reapi.blobs import Content
from buildkit.store.remote.reapi.protocol import messages


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    # Python orders text by code point, which is the order of its UTF-8 bytes.
    return [{"name": name, "value": value} for name, value in sorted(set(pairs))]


class Action:
    """`contents` is every blob that a service needs to run it. Files on disk are executable."""

    def __init__(
        self,
        arguments: list[str],
        files: Mapping[str, Content],
        outputs: Iterable[str],
        environment: Iterable[tuple[str, str]] = (),
        platform: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.contents = list(files.values())
        properties = _pairs(platform)
        # Services before version 2.2 look for the platform, and before 2.1 the outputs, elsewhere.
        where = {"platform": {"properties": properties}} if properties else {}
        command = messages.Command(
            arguments=arguments,
            environment_variables=_pairs(environment),
            output_paths=(paths := sorted(set(outputs))),
            output_files=paths,
            **where,
        )
        digests = {"command_digest": self._add(command), "input_root_digest": self._folder(files)}
        self.digest = self._add(messages.Action(**digests, **where))

    def _add(self, message: Any) -> Any:
        self.contents.append(Content.of(message.SerializeToString(deterministic=True)))
        return self.contents[-1].digest

    def _folder(self, files: Mapping[str, Content]) -> Any:
        folder = messages.Directory()
        below: dict[str, dict[str, Content]] = {}
        for path, content in sorted(files.items()):
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = content
            else:
                runs = isinstance(content.source, str)
                folder.files.add(name=name, digest=content.digest, is_executable=runs)
        for name in sorted(below):
            folder.directories.add(name=name, digest=self._folder(below[name]))
        return self._add(folder)
