"""Makes a workspace a git repository that no setting of the machine reaches."""


def start_repository(workspace):
    workspace.env = {k: v for k, v in workspace.env.items() if not k.startswith("GIT_")}
    workspace.env |= {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        workspace.env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    workspace.call("git", "init", "-q")
    workspace.call("git", "add", ".")
    workspace.call("git", "commit", "-qm", "start")
    return workspace
