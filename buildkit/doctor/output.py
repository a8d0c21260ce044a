"""A report as text for people, and as SARIF 2.1.0 for code scanning."""

from __future__ import annotations

import os
from collections import Counter

from buildkit import __version__
from buildkit.base.errors import printable
from buildkit.doctor.findings import CODES, ERROR, NOTE, WARNING, Finding, Report
from buildkit.doctor.text import one_line, shown, some

_MOST_EVIDENCE, _MOST_ALIKE = 8, 5


def finding_text(finding: Finding) -> str:
    lines = [f"{finding.severity}[{finding.code}]: {shown(finding.path)}", f"  {finding.message}"]
    lines += [f"    {line}" for line in finding.evidence[:_MOST_EVIDENCE]]
    if rest := finding.evidence[_MOST_EVIDENCE:]:
        lines.append(f"    and {len(rest)} more, in --json")
    return "\n".join(map(one_line, [*lines, f"  fix: {finding.fix}"]))


def text(report: Report) -> str:
    lines = []
    for library in report.libraries:
        lines.append(one_line(f"{library.state:<8}{shown(library.path)}"))
        if programs := [shown(path) for path in library.linked_into]:
            lines.append(one_line(f"{'':<8}  linked into {some(programs, 3)}"))
    blocks = ["\n".join(lines) or "no libraries or programs of your own were found"]
    alike: Counter[str] = Counter()
    for finding in report.findings:
        alike[finding.code] += finding.severity == NOTE
        if finding.severity != NOTE or alike[finding.code] <= _MOST_ALIKE:
            blocks.append(finding_text(finding))
    blocks += [
        f"and {n - _MOST_ALIKE} more note[{c}], in --json"
        for c, n in alike.items()
        if n > _MOST_ALIKE
    ]
    counts = Counter(finding.severity for finding in report.findings)
    total = [
        f"{counts[s]} {s}{'s' * (counts[s] != 1)}" for s in (ERROR, WARNING, NOTE) if counts[s]
    ]
    return "\n\n".join([*blocks, ", ".join(total) or "no findings"])


def _result(finding: Finding) -> dict[str, object]:
    from urllib.parse import quote  # `buildkit run` loads this module at every start.

    path = shown(finding.path)
    uri = "file://" * os.path.isabs(path) + quote(os.fsencode(path))
    message = "\n".join([finding.message, *finding.evidence, f"fix: {finding.fix}"])
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": printable(message)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}}}],
    }


def sarif(report: Report) -> dict[str, object]:
    rules = [{"id": code, "shortDescription": {"text": title}} for code, title in CODES.items()]
    driver = {"name": "buildkit doctor", "version": __version__, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": list(map(_result, report.findings))}],
    }
