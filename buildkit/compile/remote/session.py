"""Connects a build to the executor, and gives its one warning at the end."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from buildkit.compile.remote.dispatch import Dispatcher
from buildkit.compile.remote.health import Health
from buildkit.compile.remote.settings import VARIABLE, Settings
from buildkit.compile.series import Series, find_installed_packages
from buildkit.store.projects import Project
from buildkit.store.remote.reapi.endpoint import INSTALL, is_installed


@contextmanager
def connected(
    project: Project, warn: Callable[[str], None], launcher: bool
) -> Iterator[Dispatcher | None]:
    """Yields None if the extra is missing."""
    settings = Settings(os.environ)
    find_installed_packages()
    series = Series(project, "executor", VARIABLE) if launcher else None
    health = Health(series.state() if series else {})
    dispatcher = Dispatcher(project, settings, health) if is_installed() else None
    if dispatcher is None:
        health.give_up(f"needs an extra: {INSTALL}")
    elif launcher:
        _stop_on_interrupt(dispatcher)
    try:
        yield dispatcher
    finally:
        if dispatcher:
            dispatcher.close()
        is_first = True
        if series:
            with series.updating() as state:
                is_first = not state.get("warned")
                health.hand_on(state)
                state["warned"] = not is_first or bool(health.warning)
        if is_first and health.warning:
            warn(health.warning)


def _stop_on_interrupt(dispatcher: Dispatcher) -> None:
    """A launcher waits for its passes' threads before it gets as far as `close`."""

    # Under `buildkit run`, SIGIO says that the process which we stand in for has ended.
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGIO
    heard: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        heard.append(number)
        if heard[1:] and heard.count(signal.SIGINT) < 2:
            return  # One Ctrl-C comes as several signals, and the jobs are still to be cancelled.
        dispatcher.stopped = True
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
