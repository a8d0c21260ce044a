"""Asks doctor, `assert_fresh` and `why` about a file, for each line of its input.

It forks for each question, since starting Python would take longer than all three.
"""

import contextlib
import io
import json
import os
import sys
import traceback

import buildkit
import buildkit.cli.doctor
import buildkit.cli.why
from buildkit.__main__ import main


def command(*words):
    sys.argv[1:] = *words, "--json"
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main()
    return json.loads(out.getvalue() or "{}")


def answer(path, variables):
    os.environ.update(variables)
    try:
        refusal = buildkit.assert_fresh(path) and ""
    except buildkit.StaleBuildError as error:
        refusal = str(error)
    (state,) = (e["state"] for e in command("doctor", path)["libraries"] if e["path"] == path)
    return state, refusal, command("why")


for line in sys.stdin:
    if os.fork() == 0:
        try:
            reply = answer(*json.loads(line))
        except BaseException:
            reply = "crash", traceback.format_exc(), None
        print(json.dumps(reply), flush=True)
        os._exit(0)
    os.wait()
