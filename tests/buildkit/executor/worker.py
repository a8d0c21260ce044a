"""Runs one action in a new folder. As a script, it is the runner that buildbox-casd starts.

For tests only: there is no sandbox. The action sees none of this process's environment.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from buildkit.store.remote.reapi.protocol import messages


def now():
    return dict(zip(("seconds", "nanos"), divmod(time.time_ns(), 10**9), strict=True))


def lay_out(get, digest, folder, tools):
    """Executable files are kept in `tools`, as a real worker keeps what it has fetched."""
    folder.mkdir(exist_ok=True)
    listing = messages.Directory.FromString(get(digest))
    for each in listing.files:
        if not each.is_executable:
            (folder / each.name).write_bytes(get(each.digest))
            continue
        if not (kept := tools / each.digest.hash).exists():
            with tempfile.NamedTemporaryFile(dir=tools) as new:
                new.write(get(each.digest))
                new.flush()
                # In another process: a child forked while we write it would keep it from running.
                subprocess.run(["install", new.name, f"{new.name}.x"], check=True)
                os.replace(f"{new.name}.x", kept)
        os.link(kept, folder / each.name)
    for each in listing.directories:
        lay_out(get, each.digest, folder / each.name, tools)


def run_action(get, put, action, home):
    """The ActionResult. `get` reads a blob, and `put` stores one and returns its digest."""
    command = messages.Command.FromString(get(action.command_digest))
    root = Path(tempfile.mkdtemp(dir=home))
    lay_out(get, action.input_root_digest, root, home)
    for name in command.output_paths:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    environment = {each.name: each.value for each in command.environment_variables}
    environment["PWD"] = str(root)  # As bubblewrap does.
    started = now()
    done = subprocess.run(command.arguments, cwd=root, env=environment, capture_output=True)
    result = messages.ActionResult(
        execution_metadata={
            "execution_start_timestamp": started,
            "execution_completed_timestamp": now(),
        },
        exit_code=done.returncode,
        stdout_digest=put(done.stdout),
        stderr_digest=put(done.stderr),
    )
    for name in command.output_paths:
        if (root / name).is_file():
            result.output_files.add(path=name, digest=put((root / name).read_bytes()))
    shutil.rmtree(root)
    return result


def main(home, *arguments):
    from buildkit.store.remote.reapi.blobs import Blobs, Content
    from buildkit.store.remote.reapi.endpoint import Endpoint
    from buildkit.store.remote.reapi.service import Service

    options = dict(word[2:].partition("=")[::2] for word in arguments)
    if "action" not in options:
        return
    url = options["remote"].replace("http://", "grpc://")
    blobs = Blobs(Service(Endpoint({"URL": url}, "URL"), 60))

    def put(data):
        blobs.upload(blobs.missing([content := Content.of(data)]))
        return content.digest

    action = messages.Action.FromString(Path(options["action"]).read_bytes())
    result = run_action(lambda digest: blobs.download(digest, 1 << 30), put, action, Path(home))
    Path(options["action-result"]).write_bytes(result.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
