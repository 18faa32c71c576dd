"""A deployed run clones, saves its work and pushes with the forge's token alone."""

import pytest

from tests.support.hosts import Prefect, Site
from tests.support.project import write_files

pytestmark = [pytest.mark.slow, pytest.mark.private_repository]

STEPS = """
steps:
  - {id: edit, run: "echo more >> total.txt; env > $STEPS"}
  - {id: pr, pullRequest: {branch: agent/1, title: Fix the total}}
  - {id: ci, wait: {checks: $pr}}
  - {id: merge, merge: $pr}
"""


@pytest.fixture
def site(tmp_path, api):
    from squadron_gen.server.files import ServerFiles

    url = str(api.base_url).removesuffix("/api/")
    site = Site(tmp_path, Prefect(url, ServerFiles().password()))
    yield site
    site.end_processes()


def test_a_run_gives_up_its_worker_for_ci_and_another_merges(site, gitea):
    prefect, token = site.prefect, gitea.bot.token
    prefect.block("secret", site.name, value=token)
    gitea.writer.clone(site.folder)
    site.pipeline(gitea.key.replace("}", f", token: {site.name}}}") + STEPS)
    write_files(site.folder, {".gitignore": "__pycache__\n"})
    for command in ("add --all", "commit --message=Pipeline", "push"):
        gitea.writer.git(site.folder, *command.split())
    site.deploy()
    first, run = site.worker(), prefect.start_run(site.name)
    prefect.await_state(run, "Suspended")
    assert gitea.git("for-each-ref", "refs/squadron")
    first.kill()
    files = (path for path in site.root.rglob("*") if path.is_file())
    assert not [path for path in files if token.encode() in path.read_bytes()]
    first.destroy()

    gitea.writer.set_status(gitea.tip("agent/1"), "success")
    site.worker()
    assert site.resume(run).json["status"] == "completed"
    assert gitea.git("show", "main:total.txt") == "more"
    assert not gitea.git("for-each-ref", "refs/squadron")
    (status,) = gitea.comments(1)
    assert "**Merged:**" in status and run in status
    assert token not in prefect.logs(run) + str(prefect.inputs(run))


BATCH = """
deploy: {git: {name: Bot, email: bot@example.invalid}}
steps:
  - id: all
    loop:
      over: [1]
      isolate:
        branch: fix-${item}
        merge: false
        setup: env >> "$STEPS"
      steps:
        - {id: edit, run: echo more >> total.txt}
        - {id: ask, gate: Keep it?}
        - {id: hook, run: 'ln -s /bin/false "$(git rev-parse --git-path hooks)/pre-push"'}
"""


def test_a_kept_branch_is_pushed_with_a_token_that_no_setup_or_hook_sees(site, gitea):
    token = gitea.bot.token
    site.prefect.block("secret", site.name, value=token)
    gitea.writer.clone(site.folder)
    site.pipeline(gitea.key.replace("}", f", token: {site.name}}}") + BATCH)
    write_files(site.folder, {".gitignore": "__pycache__\n"})
    for command in ("add --all", "commit --message=Pipeline", "push"):
        gitea.writer.git(site.folder, *command.split())
    site.deploy()
    site.worker()
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    assert site.resume(run, "--approve", "yes").json["status"] == "completed"
    assert gitea.git("show", "fix-1:total.txt") == "more"
    seen = "\n".join(site.steps())
    assert seen.count("squadron-python") == 2 and token not in seen
