"""The errors that users see. Each gives a subject, a cause and a fix."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class BuildkitError(Exception):
    """Something could not be done. `status` is the exit status that a command gives for it."""

    status = 1

    def __init__(self, subject: str, cause: str, fix: str) -> None:
        super().__init__(f"{subject}\n  cause: {cause}\n  fix:   {fix}")
        self.subject = subject
        self.cause = cause
        self.fix = fix

    def __reduce__(self) -> tuple[type[BuildkitError], tuple[str, str, str]]:
        return type(self), (self.subject, self.cause, self.fix)


class UsageError(BuildkitError):
    """Bad usage, or input that cannot be read."""

    status = 2


class BuildFailed(BuildkitError):
    """A step of the build failed."""


class StaleBuildError(BuildkitError, ImportError):
    """A binary does not match the sources, or there is no evidence that it does."""


def from_os_error(error: OSError) -> BuildkitError:
    import errno

    subject = f"cannot use {error.filename}" if error.filename else "a file operation failed"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        fix = "free some space (`buildkit gc` trims the store) and run the command again"
    else:
        fix = "check the path and its permissions; BUILDKIT_STORE moves the store"
    return BuildkitError(subject, error.strerror or str(error), fix)


def suggestion(word: str, choices: list[str]) -> str:
    """The fix for a name that is not among `choices`."""
    import difflib

    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(sorted(choices))}"


def printable(text: str) -> str:
    """`text` with the characters that a terminal would act on spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def exit_status(action: Callable[[], int], prefix: str = "") -> int:
    """Runs a command's body. This is the one place where an exception becomes a message."""
    try:
        return action()
    except KeyboardInterrupt:
        print(f"{prefix}interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        sys.stdout = None  # Python would otherwise complain again when it flushes at exit.
        return 141
    except BuildkitError as raised:
        error = raised
    except OSError as raised:
        error = from_os_error(raised)
    except UnicodeEncodeError as raised:
        cause = f"the encoding in use, {raised.encoding}, does not have all of its characters"
        error = UsageError(f"cannot use {raised.object[:200]!a}", cause, "set PYTHONUTF8=1")
    print(f"{prefix}error: {printable(str(error))}", file=sys.stderr)
    return error.status
