"""Have a worker fetch a pipeline's code with the token of its forge.

Given a token, Prefect's own step would put it in a command line and in git's settings.
That step does nothing where the commit is checked out already, so this one comes first.
"""

import os
import shlex

from squadron_gen.analysis.requirements.forge import settings_of
from squadron_gen.common.values import JsonMap
from squadron_gen.deploy.sources import GitSource
from squadron_gen.forge.sign_in import git_settings
from squadron_gen.project.programs import Program


def signed_in_fetch(program: Program, source: GitSource, folder: str) -> JsonMap | None:
    """The inputs of a `run_shell_script` step. None unless the code is on the forge."""
    forge = settings_of(program.pipeline)
    if not forge or not source.url.startswith(f"{forge.base_url(os.environ)}/"):
        return None
    name = forge.variable
    env: JsonMap = {**git_settings(source.url, name), "GIT_TERMINAL_PROMPT": "0"}
    blocks = {**program.deploy.get("secrets", {})}
    blocks |= {n: block for n, block in program.pipeline.secrets.items() if block}
    if block := forge.token_block or blocks.get(name):
        env[name] = f"{{{{ prefect.blocks.secret.{block.removeprefix('secret/')} }}}}"
    here, branches = ("git", "-C", folder), "+refs/heads/*:refs/remotes/origin/*"
    commands = [
        ("git", "init", "--quiet", folder),
        (*here, "config", "remote.origin.url", source.url),
        (*here, "fetch", "--quiet", "origin", branches, source.commit),
        (*here, "checkout", "--quiet", "--force", "--detach", source.commit),
    ]
    return {"script": " && ".join(map(shlex.join, commands)), "shell": True, "env": env}
