"""The examples on the prover's pages run as written."""

import os
import re
import shlex
import sys

import pytest

from tests.prover.support import ROOT, run

DOCS = ROOT / "docs"
PAGES = ["circom.md", "guides/serving.md"]
PAGES += [f"reference/{name}.md" for name in ("prover", "prover-python", "c-api")]
EXAMPLES = [
    pytest.param(language, code, id=f"{page}-{index}")
    for page in PAGES
    for index, (language, code) in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, request):
    for name in ("tests", "docs", "csrc"):
        (tmp_path / name).symlink_to(ROOT / name)
    python, root = shlex.quote(sys.executable), shlex.quote(str(ROOT))
    programs = {
        "python": python,
        "prover": f"{python} -m prover",
        "buildkit": f"env -C {root} {python} -m buildkit",
    }
    if "circom2 " in code:
        modules = shlex.quote(str(request.getfixturevalue("node_modules")))
        programs["npx"] = f'env PATH={modules}/.bin:"$PATH"'
    (tmp_path / "bin").mkdir()
    for name, command in programs.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    if "prover serve" in code:
        pytest.importorskip("grpc_health")
    shell = ["timeout", 300, "bash", "-euc", "trap 'kill $(jobs -p) 2>&- || true' EXIT\n" + code]
    path = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    run(*(shell if language == "sh" else [sys.executable, "-c", code]), cwd=tmp_path, env=path)
