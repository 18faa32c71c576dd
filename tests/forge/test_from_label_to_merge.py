"""An issue is taken to a merge, while the worker and the watcher are killed at each stage."""

import re
import sys

import pytest

from tests.support.hosts import Prefect, Site, until
from tests.support.model_server import ModelServer, rewrite
from tests.support.project import write_files

pytestmark = [pytest.mark.slow, pytest.mark.private_repository]

# Only the watcher can wake the run in time, since its own next look is half an hour away.
PIPELINE = """
args: {number: {type: integer, required: true}}
deploy:
  triggers: [{forge: issue.labeled, label: agent}]
  repository: {branch: main}
steps:
  - {id: issue, issue: {number: $args.number}}
  - id: fix
    spawn:
      agent: anthropic
      model: sonnet
      task: "${issue.json.title} ${issue.json.body} ${ci.stdout} ${ok.comment}"
  - {id: test, run: test -s total.txt, check: true}
  - id: pr
    pullRequest:
      branch: agent/${args.number}
      title: ${issue.json.title}
      body: "Closes #${args.number}"
  - id: ci
    wait: {checks: $pr, every: 30m}
    onError: continue
    restart: {step: fix, when: $ci.status == "failed"}
  - id: ok
    gate: {prompt: Merge this?, pullRequest: $pr}
    restart: {step: fix, when: "!$ok.approved"}
  - {id: merge, merge: {pullRequest: $pr}}
  - {id: later, wait: 5s}
  - {id: tell, comment: {number: $args.number, body: It is merged.}}
"""
BRANCH, ISSUE, PULL = "agent/1", 1, 2
FIXES = {"Add the tax": "third", "test_total failed": "second", "": "first"}


@pytest.fixture
def site(tmp_path, api):
    from squadron_gen.server.files import ServerFiles

    url = str(api.base_url).removesuffix("/api/")
    site = Site(tmp_path, Prefect(url, ServerFiles().password()))
    yield site
    site.end_processes()


def agent(seen):
    if len(seen.body["messages"]) > 1:
        return "Done."
    fix = next(fix for cue, fix in FIXES.items() if cue in seen.prompt)
    return rewrite("total.txt", f"{fix}\n")


class Team:
    """A worker and a watcher."""

    def __init__(self, site, env):
        self.site, self.env = site, env
        self.start()

    def start(self):
        watch = [sys.executable, "-m", "squadron_gen", "watch", "--every=1s"]
        self.worker = self.site.worker(env=self.env)
        self.watcher = self.site.service(watch, cwd=self.site.folder)

    def kill(self):
        self.watcher.kill()
        self.worker.kill()
        assert "error" not in self.watcher.log.read_text()

    def runs(self):
        found = self.site.prefect.runs(self.site.name)
        return [run for run in found if not run["name"].startswith("deadline-of-")]

    def reach(self, condition, what):
        def is_reached():
            for run in self.runs():
                has_ended = run["state_type"] in ("FAILED", "CANCELLED", "CRASHED")
                assert not has_ended, self.site.prefect.logs(run["id"])
            return condition()

        until(is_reached, what)

    def rest(self):
        self.reach(lambda: self.runs()[0]["state_name"] == "Suspended", "a pause")

    def kill_at(self, condition, what):
        """In the middle of a pass. A person's `resume` stands for `resumeOnCrash`."""
        self.reach(condition, what)
        self.kill()
        (run,) = self.runs()
        if run["state_type"] in ("PENDING", "RUNNING"):
            self.site.prefect.set_state(run["id"], "SCHEDULED", force=True)
        self.start()


def test_the_watcher_wakes_a_run_for_the_answer_to_its_own_question(site, github):
    ask = "spawn: {task: Go, agent: anthropic, model: sonnet, permissions: read-only}"
    steps = f"""
budget: {{tokens: 100}}
steps:
  - {{id: a, {ask}}}
  - {{id: b, {ask}}}
  - {{id: pr, pullRequest: {{branch: agent/1, title: Nothing}}}}
  - {{id: ok, gate: {{prompt: Merge?, pullRequest: $pr, requiredApprovers: [writer]}}}}
"""
    site.prefect.block("secret", site.name, value=github.bot.token)
    github.writer.clone(site.folder)
    site.pipeline(github.key.replace("}", f", token: {site.name}}}") + steps)
    write_files(site.folder, {".gitignore": "__pycache__\n"})
    for command in ("add --all", "commit --message=Pipeline", "push"):
        github.writer.git(site.folder, *command.split())
    with ModelServer(respond=lambda seen: "Done.") as model:
        site.deploy(env=model.env())
        team, run = Team(site, model.env()), site.prefect.start_run(site.name)
        team.rest()
        typed = site.sq("resume", run, "--approve", "yes", "--as", "writer", code=1)
        (command,) = re.findall(r"/squadron approve \w+", typed.stderr)
        github.writer.comment(ISSUE, command)
        team.reach(lambda: team.runs()[0]["state_name"] == "Completed", "the end")
        team.kill()
        assert len(model.requests) == 2
    assert github.writer.call("GET", f"/issues/{ISSUE}")["state"] == "closed"


def test_one_run_one_pull_request_and_no_comment_twice(site, forge):
    writer = forge.writer
    site.prefect.block("secret", site.name, value=forge.bot.token)
    writer.clone(site.folder)
    site.pipeline(forge.key.replace("}", f", token: {site.name}}}") + PIPELINE)
    write_files(site.folder, {".gitignore": "__pycache__\n", "total.txt": "none\n"})
    for command in ("add --all", "commit --message=Pipeline", "push"):
        writer.git(site.folder, *command.split())

    def has_pushed(fix):
        return lambda: forge.git("show", f"{BRANCH}:total.txt") == fix

    def questions():
        return sum("squadron:question" in text for text in forge.comments(PULL))

    with ModelServer(respond=agent) as model:
        assert 'starts on the label "agent"' in site.deploy(env=model.env()).stderr
        writer.label(writer.open_issue(), "agent")
        team = Team(site, model.env())
        team.kill_at(team.runs, "the run")
        team.kill_at(forge.pulls, "the pull request")
        team.rest()
        writer.set_status(forge.tip(BRANCH), "failure", "ci", "test_total failed")
        team.kill_at(has_pushed("second"), "the fix for CI")
        writer.set_status(forge.tip(BRANCH), "success")
        team.kill_at(lambda: questions() == 1, "the question")
        team.rest()
        team.kill()
        forge.tick()
        writer.review(PULL, "reject", "Nearly.", [("total.txt", 1, "Add the tax")])
        team.start()
        team.kill_at(has_pushed("third"), "the fix for the review")
        writer.set_status(forge.tip(BRANCH), "success")
        team.kill_at(lambda: questions() == 2, "the second question")
        team.rest()
        forge.tick()
        writer.review(PULL, "approve")
        team.kill_at(
            lambda: forge.git("show", "main:total.txt") == "third", "the merge"
        )
        team.reach(lambda: team.runs()[0]["state_name"] == "Completed", "the end")
        team.kill()

    assert len(team.runs()) == len(forge.pulls()) == 1
    # Gitea may leave the issue open if the request to merge is cut off.
    is_closed = writer.call("GET", f"/issues/{ISSUE}")["state"] == "closed"
    assert is_closed or forge.kind == "gitea"
    assert len(forge.comments(ISSUE)) == 1
    marks = [text.partition("\n")[0] for text in forge.comments(PULL)]
    assert len(set(marks)) == len(marks) and questions() == 2
    commits = forge.git("log", "--no-merges", "--format=%s", "main").splitlines()
    assert commits.count("The total is wrong") == 3
