"""A flow that asks for each kind of action with each of its options, one at a time.

fingerprints.json has the hash that the release gave each of its addresses.
"""

from dataclasses import replace

from prefect import task

from squadron_gen.runtime import (
    Attachment,
    Field,
    Run,
    Verdict,
    deferred,
    integer,
)

WHERE = {"cwd": "sub", "env": {"A": "b"}, "timeout": 5}
AGENT = {"model": "opus", "permissions": "read-only"}
LIMITED = {**AGENT, "up_to": "full"}
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
FILES = [Attachment("a.txt", "text"), Attachment("b", "AA==", "base64", "image/png")]


def each_option(run, label, method, *args, **options):
    """The method with no option, with each alone, and with all."""
    alone = {name: {name: value} for name, value in options.items()}
    for name, given in {"plain": {}, **alone, "all": options}.items():

        @task(name=f"{label} {name}")
        def call(step, given=given):
            return getattr(step, method)(*args, **given)

        run.step(call)


def commands(run):
    values = {"sq_a": {"k": [1.0, None, True]}, "sq_n": integer(3), "sq_é": "é\n"}
    script = "echo $sq_a $(($sq_n))"
    each_option(run, "shell", "shell", script, stdin=[1], **values, **WHERE)


def spawns(run):
    squid = {"runtime": "acp", "mode": "session", "sandbox": "require"}
    each_option(
        run,
        "ask",
        "ask",
        "Do it",
        agent="openai",
        agent_id="helper",
        thinking="high",
        attachments=FILES,
        schema=SCHEMA,
        input={"a": 1},
        **squid,
        **AGENT,
        **WHERE,
    )


def dispatches(run):
    review = run.last_review
    each_option(
        run,
        "dispatch",
        "dispatch",
        "Go on",
        feedback=review,
        revise=True,
        artifact="design",
        slice={"index": 101},
        next_review="slice",
        review_inputs={"depth": 2},
        fragment="notes.md",
        schema=SCHEMA,
        input=[1],
        **LIMITED,
        **WHERE,
    )
    each_option(run, "no prompt", "dispatch", feedback=review)
    each_option(run, "resolve", "resolve", review, prompt="Fix", commit=True, **LIMITED)
    options = {"plan": "100", "existing": "keep", "fragment": "notes.md"}
    each_option(
        run, "phase", "phase", 4, "101", feedback=review, **options, **LIMITED, **WHERE
    )
    each_option(run, "phase 0", "phase", 0)


def reviews(run):
    each_option(
        run,
        "review",
        "review",
        "code",
        slice="101",
        input="a.md",
        against="b.md",
        diff="main",
        files="*.py",
        inputs={"depth": 2},
        judge={"pass_floor": 80.0},
        model="opus",
        **WHERE,
    )
    full = run.last_review
    bare = replace(full, findings=(), thresholds=None, score=None, criteria={})
    each_option(run, "severe", "most_severe", full, bare, **WHERE)
    each_option(run, "severe verdicts", "most_severe", Verdict.FAIL, None)
    each_option(
        run, "addressed", "findings_addressed", full, prior=bare, model="opus", **WHERE
    )


def summaries(run):
    history, emit = run.history, ["rotate", {"file": "out.md"}]
    options = {"template": "minimal", "emit": emit, "inputs": {"a": 0}}
    each_option(run, "summary", "summary", history, model="opus", **options, **WHERE)
    each_option(run, "restore", "restore", history, **WHERE)
    each_option(
        run, "compact", "compact", history, instructions="Keep", model="opus", **WHERE
    )


def bookkeeping(run):
    each_option(run, "commit", "commit_phase", 4, "101", message="docs: x", **WHERE)
    each_option(run, "round", "commit_round", "fix", **WHERE)
    entry = {"content": "Done", "title": "Entry", "path": "LOG.md", "slice": "101"}
    each_option(run, "devlog", "devlog", run.history, commit=True, **entry, **WHERE)
    each_option(run, "uncommitted devlog", "devlog", run.history, commit=False)
    each_option(run, "enter", "enter_branch", "101", plan="100", when="true", **WHERE)
    each_option(run, "check", "check_tasks", "101", when="true", **WHERE)
    each_option(run, "merge", "merge_branch", "101", **WHERE)
    each_option(run, "squash", "squash", "slice", 101, **WHERE)
    each_option(run, "items", "items", "glob", "*.md", 2, **WHERE)
    each_option(run, "draw", "draw", "pool:cheap", 2, **WHERE)


def gates(run):
    field = Field("n", "select", "N", "How many", False, "1", ["1", "2"], "^1|2$")
    options = {
        "preview": {"a": 1.0},
        "items": [1],
        "fields": [Field("plain"), field],
        "approvers": ["lead"],
        "required_approvers": ["lead"],
        "allow_self_approval": False,
        "timeout": 3600,
    }
    run.approval("gate plain", "Go?")
    for name, value in options.items():
        run.approval(f"gate {name}", "Go?", **{name: value})
    run.approval("gate all", "Go?", **options)
    run.checkpoint("paused", "Look at it")


def everything(run):
    for section in (commands, spawns, reviews, dispatches, summaries, bookkeeping):
        section(run)


def in_rounds(run):
    for _ in run.rounds(2):
        reviews(run)
        dispatches(run)
        each_option(run, "commit", "commit_phase", 4, "101")
        each_option(run, "round", "commit_round", "fix")


def one_command(run, *_):
    each_option(run, "inner", "shell", "true")


def fingerprints():
    with Run(template_inputs={"audience": "experts"}) as run:
        everything(run)
        gates(run)
        run.repeat("rounds", in_rounds)
        env = {"A": "b", "C": deferred("${env.HOME}/${x}", x=[1])}
        run.branch("with env", one_command, env=env)
        run.branch("with cwd", one_command, cwd="sub")
        run.branch("limited", dispatches, permissions="edit")
        run.each("each", ["a", {"id": "b"}], one_command)
        with run.parallel("isolated", isolate="worktree") as branches:
            branches.branch("a", one_command)
        with run.parallel("failing", isolate="worktree", fail_fast=False) as branches:
            branches.branch("fails", one_command)
