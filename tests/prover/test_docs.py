"""The examples on the prover's pages run as they are written."""

import re
import shlex
import sys

import pytest

from tests.prover.support import ROOT, run

EXAMPLES = [
    pytest.param(language, code, id=f"{page}-{index}")
    for page in ("prover.md", "c-api.md")
    for index, (language, code) in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path):
    for name in ("tests", "docs", "csrc"):
        (tmp_path / name).symlink_to(ROOT / name)
    python, root = shlex.quote(sys.executable), shlex.quote(str(ROOT))
    commands = f"""
        prover() {{ {python} -m prover "$@"; }}
        buildkit() {{ (cd {root} && {python} -m buildkit "$@"); }}
    """
    shell = ["bash", "-euc", commands + code]
    run(*(shell if language == "sh" else [sys.executable, "-c", code]), cwd=tmp_path)
