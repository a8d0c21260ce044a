"""The watch itself. One thread sleeps on a queue, which file events and ended children feed."""

from __future__ import annotations

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from watchdog import events
from watchdog.observers import Observer

import buildkit
from buildkit.base import documents
from buildkit.base.errors import BuildkitError
from buildkit.observe.facts import describe
from buildkit.store.projects import Project, Record
from buildkit.workflows.pinning import command_for, environment_for
from buildkit.workflows.watch.changes import Changes

_QUIET, _LONGEST_WAIT = 0.1, 2.0  # Seconds: a save or a checkout is a burst of events.
_GRACE = 3.0
_KINDS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent),
    *(events.FileMovedEvent, events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
]
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from buildkit.__main__ import main; sys.exit(main())"
)


class _Child:
    """A process group of its own, so that all of it can be stopped."""

    def __init__(self, argv: list[str], inbox: queue.Queue[str | _Child], **options: Any) -> None:
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, process_group=0, **options
        )
        self.output = b""
        self._ended = threading.Event()
        threading.Thread(target=self._wait, args=[self.process.stdout, inbox], daemon=True).start()

    def _wait(self, pipe: IO[bytes] | None, inbox: queue.Queue[str | _Child]) -> None:
        if pipe:
            with pipe:
                self.output = pipe.read()
        self.process.wait()
        self._ended.set()
        inbox.put(self)

    def stop(self) -> None:
        if self._ended.is_set():
            return
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)
            self._ended.wait(_GRACE)
            os.killpg(self.process.pid, signal.SIGKILL)
        self._ended.wait(_GRACE)


class Watch(events.FileSystemEventHandler):
    def __init__(
        self,
        project: Project,
        arguments: list[str],
        folder: str,
        argv: list[str],
        say: Callable[[str], None],
    ) -> None:
        """It builds by running buildkit with `arguments` in `folder`."""
        self.project, self.argv, self.say = project, argv, say
        self.arguments, self.folder = [arguments[0], "--json", *arguments[1:]], folder
        self.changes = Changes(project)
        self.inbox: queue.Queue[str | _Child] = queue.Queue()
        self.observer = Observer()
        self.outside: dict[tuple[str, int], Any] = {}
        self.build: _Child | None = None
        self.command: _Child | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            if self.changes.may_matter(path):
                self.inbox.put(path)

    def run(self) -> None:
        """Ends only by an exception, such as KeyboardInterrupt."""
        self.observer.start()
        try:
            self._watch(self.project.root, recursive=True)
            self._start_build()
            while True:
                self._take(self._burst())
        finally:
            for child in filter(None, (self.build, self.command)):
                child.stop()
            self.observer.stop()

    def _watch(self, folder: str, recursive: bool) -> Any:
        try:
            return self.observer.schedule(self, folder, recursive=recursive, event_filter=_KINDS)
        except OSError as error:
            fix = "raise fs.inotify.max_user_watches and max_user_instances with sysctl"
            raise BuildkitError(f"cannot watch {folder}", error.strerror or "", fix) from None

    def _watch_outside(self) -> None:
        # By inode too, since a watch ends with its folder, even if another takes the name.
        wanted = {(each, os.stat(each).st_ino) for each in self.changes.outside_folders()}
        for key in self.outside.keys() - wanted:
            with suppress(KeyError):
                self.observer.unschedule(self.outside.pop(key))
        for key in wanted - self.outside.keys():
            try:
                self.outside[key] = self._watch(key[0], recursive=False)
            except BuildkitError as error:
                self.say(f"warning: {error.subject}: {error.cause}")

    def _burst(self) -> list[str | _Child]:
        items = [self.inbox.get()]
        deadline = time.monotonic() + _LONGEST_WAIT
        with suppress(queue.Empty):
            while time.monotonic() < deadline and not isinstance(items[-1], _Child):
                items.append(self.inbox.get(timeout=_QUIET))
        return items

    def _take(self, items: list[str | _Child]) -> None:
        paths = {item for item in items if isinstance(item, str)}
        if self.command and self.command in items:
            self.say(f"the command exited with status {self.command.process.returncode}")
            self.command = None
        if self._rebuild_if_changed(paths) or not self.build or self.build not in items:
            return
        ended, self.build = self.build, None
        record = self._conclude(ended)
        self._watch_outside()
        if not self._rebuild_if_changed(set()):
            self.say("watching for changes" if record else "the build failed; watching for changes")
            if record and self.argv:
                self._restart_command(record)

    def _rebuild_if_changed(self, paths: set[str]) -> bool:
        reasons = self.changes.reasons(paths, building=self.build is not None)
        if reasons:
            self.say(
                describe(reasons, 3) + ("; dropping the build under way" if self.build else "")
            )
            self._start_build()
        return bool(reasons)

    def _start_build(self) -> None:
        if self.build:
            self.build.stop()
        self.changes.build_starts()
        self._watch_outside()
        home = os.path.dirname(os.path.dirname(os.path.abspath(buildkit.__file__)))
        argv = [sys.executable, "-P", "-c", _START, home, *self.arguments]
        self.build = _Child(argv, self.inbox, cwd=self.folder, stdout=subprocess.PIPE)

    def _conclude(self, ended: _Child) -> Record | None:
        result = {}
        with suppress(ValueError):
            result = documents.decode(ended.output)
        record = next((r for r in self.project.records() if r.id == result.get("build")), None)
        if record:
            self.changes.build_succeeded(record)
        else:
            self.changes.build_failed(each["file"] for each in result.get("diagnostics", ()))
        return record

    def _restart_command(self, record: Record) -> None:
        if self.command:
            self.command.stop()
        argv, self.command = command_for(record, self.argv), None
        try:
            self.command = _Child(argv, self.inbox, env=environment_for(record))
        except OSError as error:
            self.say(f"cannot run {argv[0]}: {error.strerror}")
