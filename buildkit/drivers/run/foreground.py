"""Runs the user's command as a shell would: on our terminal, and hearing our signals."""

from __future__ import annotations

import os
import signal
import subprocess
import sys

from buildkit.base.errors import UsageError


def execute(words: list[str], environment: dict[str, str], quiet_stdout: bool) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif number != signal.SIGINT or not os.isatty(0):  # A terminal has told the child itself.
            child.send_signal(number)

    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, forward) for number in heeded}
    try:
        stdout = sys.stderr if quiet_stdout else None
        child = subprocess.Popen(words, env=environment, stdout=stdout, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    except OSError as error:
        fix = "check the command after `buildkit run --`"
        raise UsageError(f"cannot run {words[0]}", error.strerror or "", fix) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
