"""The judge's answer: fresh, stale or unknown, with its reasons."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from buildkit.observe.facts import Reason

FRESH, STALE, UNKNOWN = "fresh", "stale", "unknown"


def differences(reasons: Iterable[Reason]) -> list[Reason]:
    """Those that show a difference, unlike a lack of evidence."""
    return [reason for reason in reasons if reason.kind != UNKNOWN]


class Verdict:
    """With no reasons, the file is fresh."""

    __slots__ = ("fix", "reasons", "root", "step")

    def __init__(
        self, reasons: Iterable[Reason], root: str = "", fix: str = "", step: str = ""
    ) -> None:
        self.reasons = list({reason.text: reason for reason in reasons}.values())
        self.root = root  # The project that it was compared with.
        self.fix = fix  # The command line that made it, if that is known.
        self.step = step  # The step of the project's journal that made it, if one did.

    @property
    def is_observed(self) -> bool:
        """Whether it rests on a whole build that was seen, and not on the file's own stamps."""
        return bool(self.fix)

    @property
    def state(self) -> str:
        return STALE if differences(self.reasons) else UNKNOWN if self.reasons else FRESH
