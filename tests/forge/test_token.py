"""Where the token comes from, who gets it, and what `doctor` says of it."""

import os
import subprocess

import pytest

from squadron_gen.forge.sign_in import signing_in
from squadron_gen.lifecycle.git.pushing import push_branch
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.hosting.worker.clones import Clone
from tests.support.model_script import Say, call

HOOKS = (
    *("pre-commit", "pre-push", "post-checkout"),
    *("post-index-change", "reference-transaction"),
)
PROPOSE = """
    - {id: edit, run: echo more >> total.txt}
    - {id: pr, pullRequest: {branch: agent/1, title: Fix}}
"""
EVERYTHING = f"""{PROPOSE}
    - {{id: issue, issue: 1}}
    - {{id: ci, wait: {{checks: $pr}}}}
"""


def spy_on(hooks, log):
    hooks.mkdir(exist_ok=True)
    for name in HOOKS:
        (hooks / name).write_text(f"#!/bin/sh\nenv >> '{log}'\n")
        (hooks / name).chmod(0o755)


@pytest.mark.private_repository
def test_it_signs_in_pushes_and_is_in_no_file_or_command_line(
    forge, on_forge, tmp_path, monkeypatch
):
    clone, commands = forge.writer.clone(tmp_path / "clone"), []
    forge.writer.git(
        clone, "config", "credential.helper", f"store --file={tmp_path}/kept"
    )
    spy_on(clone / ".git" / "hooks", tmp_path / "hooks")
    start = subprocess.Popen.__init__

    def noting(self, args, *more, **options):
        commands.append(str(args))
        start(self, args, *more, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", noting)
    push = "    - {id: push, run: git push --no-verify origin HEAD:refs/heads/copy}"
    run = on_forge(forge, PROPOSE + "    - {id: tidy, run: rm .git/hooks/*}\n" + push)
    assert forge.tip("copy") == forge.tip("agent/1") is not None
    token = forge.bot.token
    assert "PATH=" in (tmp_path / "hooks").read_text()
    assert not [
        p
        for p in tmp_path.rglob("*")
        if p.is_file() and token.encode() in p.read_bytes()
    ]
    assert token not in str(commands) + str(run.journal().records)


def test_no_hook_sees_a_token_that_the_step_itself_is_given(github, on_forge, tmp_path):
    hooks = github.writer.clone(tmp_path / "clone") / ".git" / "hooks"
    spy_on(hooks, tmp_path / "seen")
    own = 'title: Fix}, env: {GITHUB_TOKEN: "${env.GITHUB_TOKEN}"}}'
    assert on_forge(github, PROPOSE.replace("title: Fix}}", own)).status == "completed"
    assert github.bot.token not in (tmp_path / "seen").read_text()


@pytest.mark.private_repository
@pytest.mark.parametrize(("shell", "folder"), [("bash", ".git/hooks"), ("sh", "it's")])
def test_hooks_run_under_a_steps_own_git_but_without_it(
    github, on_forge, tmp_path, monkeypatch, shell, folder
):
    monkeypatch.setenv("SQUADRON_STATE_DIR", str(tmp_path / "a user's state"))
    clone = github.writer.clone(tmp_path / "clone")
    github.writer.git(clone, "config", "core.hooksPath", folder)
    spy_on(clone / folder, tmp_path / "seen")
    ask = f"echo url={github.git_url} | git credential fill"
    for name in "pre-push", "post-merge":
        (clone / folder / name).write_text(
            f"echo $0 $1 $(git config own.key) $(cut -d' ' -f3) >> ../log\n"
            f"{{ env; {ask}; }} >> ../seen 2>&1 || true\n"
        )
        (clone / folder / name).chmod(0o755)
    github.writer.push("main", {"theirs.txt": "1"})
    script = (
        "git pull --ff-only && git -c own.key=kept push origin HEAD:refs/heads/copy"
    )
    run = on_forge(github, f"- {{id: push, shell: {shell}, run: {script}}}")
    assert github.tip("copy") == github.tip("main"), run.json
    assert run.lines() == [
        f"{folder}/post-merge 0",
        f"{folder}/pre-push origin kept refs/heads/copy",
    ]
    seen = str(run.lines("seen"))
    assert "PATH=" in seen and github.bot.token not in seen


@pytest.mark.parametrize("has_hook", [True, False])
def test_a_fetch_starts_a_hook_for_each_ref_only_if_there_is_one(
    github, on_forge, tmp_path, has_hook
):
    clone = github.writer.clone(tmp_path / "clone")
    if has_hook:
        spy_on(clone / ".git" / "hooks", tmp_path / "seen")
    github.writer.push("main", {"theirs.txt": "1"})
    trace = tmp_path / "trace"
    step = f"- {{id: get, run: git fetch, env: {{GIT_TRACE: '{trace}'}}}}"
    assert on_forge(github, step).status == "completed"
    assert ("reference-transaction" in trace.read_text()) == has_hook
    if has_hook:
        assert github.bot.token not in (tmp_path / "seen").read_text()


def test_a_hook_stops_a_push_and_gets_it_if_the_step_passes_it_on(
    github, on_forge, tmp_path
):
    hook = github.writer.clone(tmp_path / "clone") / ".git" / "hooks" / "pre-push"
    hook.write_text('#!/bin/sh\ntest -n "$GITHUB_TOKEN"\n')
    hook.chmod(0o755)
    step = "- id: push\n  run: git push origin HEAD:refs/heads/copy\n"
    assert "ran without the forge's token" in on_forge(github, step).json["error"]
    assert github.tip("copy") is None
    on_forge(github, step + '  env: {GITHUB_TOKEN: "${env.GITHUB_TOKEN}"}')
    assert github.tip("copy") == github.tip("main")


def test_no_hook_runs_while_a_worker_saves_or_pushes(github, tmp_path):
    env = os.environ | signing_in(github.url, github.bot.token, os.environ)
    clone = Clone(tmp_path / "clone", env)
    clone.clone(github.git_url)
    clone.start_at(base := github.tip("main"), "main")
    github.writer.git(clone.folder, "branch", "kept")
    (clone.folder / "new.txt").write_text("Work")
    spy_on(clone.folder / ".git" / "hooks", tmp_path / "seen")
    scanner = clone.scanner({}, base)
    state, _ = clone.state([], scanner)
    clone.restore(state, "run", clone.push(state, "run", None, scanner))
    push_branch(Workspace(clone.folder, os.environ), "kept", base, env)
    assert github.tip("kept") == base and not (tmp_path / "seen").exists()


def test_only_a_command_that_asks_for_it_gets_it(github, on_forge):
    steps = """
        - {id: plain, run: env > ../plain}
        - {id: named, run: echo $GITHUB_TOKEN | tee ../named}
        - {id: given, run: env > ../given, env: {MINE: "${env.GITHUB_TOKEN}"}}
    """
    run = on_forge(github, steps, top='env: {COPY: "x ${env.GITHUB_TOKEN}"}')
    has_it = [
        github.bot.token in str(run.lines(each)) for each in ("plain", "named", "given")
    ]
    assert has_it == [False, True, True]
    assert run.json["steps"]["named"]["output"] == "***"


@pytest.mark.private_repository
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_in_a_script_only_git_and_gh_get_it(github, on_forge, tmp_path, shell):
    (gh := tmp_path / "gh").write_text('#!/bin/sh\necho "$GITHUB_TOKEN"\n')
    gh.chmod(0o755)
    steps = f"""
        - id: mixed
          shell: {shell}
          run: |
            git fetch origin && env > ../others
            if ! timeout 60 git -C . push origin HEAD:refs/heads/copy | cat; then exit 1; fi
            echo "$({gh} "$(env >> ../others)")" `{gh}` > ../given
            cat >> ../given <<END
            $({gh})
            END
            GITHUB_TOKEN=mine {gh} >> ../given
            timeout 60 env >> ../others
    """
    run, token = on_forge(github, steps), github.bot.token
    assert run.status == "completed", run.json
    assert github.tip("copy") == github.tip("main")
    assert run.lines("given") == [f"{token} {token}", token, "mine"]
    assert "PATH=" in str(run.lines("others")) and token not in str(run.lines("others"))


def test_no_agent_gets_it_whatever_the_pipeline_declares(github, on_forge, model):
    model.queue(call("shell", command="env > seen"), Say("Done"))
    steps = """
        - id: fix
          permissions: full
          env: {OWN: "${env.GITHUB_TOKEN}"}
          spawn: {agent: anthropic, model: sonnet, task: "Use ${env.GITHUB_TOKEN} ${env.COPY}"}
    """
    top = 'secrets: [GITHUB_TOKEN]\nenv: {COPY: "${env.GITHUB_TOKEN}"}'
    run = on_forge(github, steps, top=top)
    assert run.status == "completed", run.json
    assert "OWN=***" in run.lines("clone/seen"), model.requests[1].text
    assert github.bot.token not in str(run.lines("clone/seen")) + model.requests[0].text


def test_a_commit_that_holds_it_is_not_pushed(github, on_forge):
    commit = "git add . && git -c user.name=a -c user.email=a@b commit -m Own"
    leak = f"echo $GITHUB_TOKEN > notes.txt && {commit} && rm notes.txt"
    run = on_forge(github, f"    - {{id: leak, run: {leak}}}{PROPOSE}")
    assert 'nothing is pushed, since "notes.txt"' in run.json["error"]
    assert github.tip("agent/1") is None


def test_it_may_have_another_name_and_be_in_dotenv(
    github, on_forge, tmp_path, monkeypatch
):
    monkeypatch.setenv("GITHUB_TOKEN", "not-this-one")
    github.key = github.key.replace("}", ", token: BOT}")
    assert "set BOT" in on_forge(github, PROPOSE).json["error"]
    (tmp_path / "clone" / "total.txt").unlink()
    (tmp_path / "clone" / ".env").write_text(f'\ufeffBOT="{github.bot.token} "\r\n')
    assert on_forge(github, PROPOSE).status == "completed"
    assert github.git("ls-tree", "--name-only", "agent/1") == "README.md\ntotal.txt"


def test_with_no_key_the_repository_is_that_of_the_remote(
    github, on_forge, monkeypatch
):
    monkeypatch.setenv("GITHUB_SERVER_URL", github.url)
    github.key = ""
    assert on_forge(github, PROPOSE).output["repository"] == github.name


def test_doctor_says_what_it_may_do(forge, here, monkeypatch):
    here.write(f"name: main\n{forge.key}\nsteps:{EVERYTHING}")
    here.commit()
    lines = here.sq("doctor", "main.yaml").stdout
    for what in ("push", "ask who has write access", "read checks"):
        assert f"✓ the token may {what}\n" in lines
    monkeypatch.setenv(forge.variable, forge.reader.token)
    lines = here.sq("doctor", "main.yaml", code=1).stdout
    assert 'belongs to "reader"' in lines
    assert "✗ the token may push" in lines and "✗ the token may ask who" in lines
    monkeypatch.delenv(forge.variable)
    assert (
        f"✗ the forge's token: set {forge.variable}"
        in here.sq("doctor", "main.yaml", code=1).stdout
    )
