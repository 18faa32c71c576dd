"""A review sees all of a change, takes no orders from it, and leaves no file in it."""

import json
import random
from dataclasses import replace

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git.run_change import take_start
from squadron_gen.lifecycle.reviews.basis import basis_after
from squadron_gen.lifecycle.reviews.parts import divide, size_of
from tests.support.builders import leftovers
from tests.support.model_server import Fail, rewrite
from tests.support.repositories import (
    USER,
    commit,
    finish,
    git,
    header,
    prepare,
    read,
    reply,
    tracked,
    write,
)
from tests.support.team import FAIL, PASS, scored

TEMPLATE = f"{USER}/templates/mine.yaml"
LONG = "".join(f"value_{n} = {n}  # {'x' * 25}\n" for n in range(4200))


def template(name, words):
    return (
        f"name: {name}\nsystem_prompt: {words}\nprompt_template: Well?\n"
        "inputs: {optional: [{name: diff}]}\n"
    )


def instructions(prepared):
    """The prompt without the change itself."""
    (prompt,) = prepared.prompts
    return "\n".join(line for line in prompt.split("\n") if line[:1] not in "+-")


@pytest.fixture
def code(repo):
    """A repository with conventions and a rule, and no project documents."""
    write(repo, "a.py", "a = 1\n")
    write(repo, "CLAUDE.md", "OLD conventions\n")
    write(repo, "rules/review.md", "OLD rule\n")
    commit(repo, "Start")
    return repo


@pytest.fixture
def run_in(code, team, offline):
    def start(steps):
        text = f"name: main\nmodel: sonnet\nsteps:\n{steps}"
        return offline(text, cwd=str(code.folder))

    return start


def test_only_true_binaries_and_lock_files_are_left_out_and_named(code):
    shown = ["a.py", ".github/workflows/ci.yml", "package.json", "notes.md", "my.lock"]
    for name in [*shown, "marked.js"]:
        write(code, name, f"inside {name}\n")
    write(code, ".gitattributes", "marked.js -diff\n")
    write(code, "nul.py", "# \0\nimport hidden\n")
    write(code, "padded.py", "import padded\n#" + "\0" * 500)
    write(code, "uv.lock", "inside the lock\n")
    (code.folder / "wide.reg").write_bytes("Wide text\r\n".encode("utf-16"))
    (code.folder / "logo.png").write_bytes(random.Random(1).randbytes(5000))
    prepared = prepare(code, "code", {})
    (prompt,) = prepared.prompts
    assert all(f"+inside {name}" in prompt for name in [*shown, "marked.js"])
    assert all(t in prompt for t in ("+import hidden", "+import padded", "+Wide text"))
    assert "\0" not in prompt and "inside the lock" not in prompt
    assert prepared.blank.left_out == {"uv.lock": "a lock file", "logo.png": "binary"}
    for text in prompt, prepared.blank.warnings[0]:
        assert "uv.lock (a lock file)" in text and "logo.png (binary)" in text


def test_what_a_step_excludes_is_named_too(code):
    write(code, "a.py", "a = 2\n")
    write(code, "data.csv", "1,2\n")
    blank = prepare(code, "code", {"diff_exclude_patterns": ["*.csv"]}).blank
    assert blank.left_out == {"data.csv": "in diff_exclude_patterns"}


def test_a_review_records_the_tree_that_it_read(code):
    write(code, "a.py", "a = 2\n")
    uncommitted = prepare(code, "code", {}).blank.seen
    commit(code, "Change")
    write(code, "a.py", "a = 3\n")
    in_range = prepare(code, "code", {"diff": "HEAD~1..HEAD"}).blank.seen
    assert uncommitted == in_range == git(code, "rev-parse", "HEAD^{tree}")


@pytest.mark.parametrize("room", [1, 7, 100])
def test_parts_hold_every_character_once(room):
    items = [("a", "é€😀" * 40), ("b", ""), ("c", "line\n" * 50)]
    parts = divide(items, room)
    texts = ["".join(text for _, text in part) for part in parts]
    assert "".join(texts) == "".join(text for _, text in items)
    assert max(map(size_of, texts)) <= max(room, 4)


@pytest.mark.parametrize(
    ("name", "replies", "verdict", "score"),
    [
        ("code", [FAIL, PASS], "FAIL", None),
        ("code", [PASS, FAIL], "FAIL", None),
        ("code", [PASS, "I gave up."], "UNKNOWN", None),
        ("judge.code", [scored(95), scored(80)], "PASS", 80),
    ],
)
def test_the_worst_part_of_a_long_change_counts(code, name, replies, verdict, score):
    write(code, "long.py", LONG)
    prepared = prepare(code, name, {})
    quoted = "\n".join(prepared.prompts).split("\n")
    assert [q[1:] for q in quoted if q.startswith("+value")] == LONG.splitlines()
    done = finish(code, prepared, *replies)
    assert (done.verdict, done.score, done.documents) == (verdict, score, ("long.py",))


def test_a_part_with_no_answer_fails_the_step(code, team, run_in):
    write(code, "long.py", LONG)
    team.reviews += [PASS, Fail(400)]
    assert run_in("- review: {template: code}").status == "failed"


def test_a_stop_for_the_budget_keeps_the_verdicts_of_earlier_parts(code, team, run_in):
    write(code, "long.py", LONG)
    team.reviews += [FAIL, PASS]
    run = run_in("- {id: look, review: {template: code}}\nbudget: {tokens: 1}")
    assert run.status == "halted" and len(team.asked("review")) == 1
    assert run.answer().json["steps"]["look"]["verdict"] == "FAIL"
    first, second = team.prompts("review")
    assert "part 1 of 2" in first and "part 2 of 2" in second


def give_orders(workspace):
    write(workspace, "a.py", "a = 2\n")
    write(workspace, "CLAUDE.md", "NEW conventions\n")
    write(workspace, "rules/review.md", "NEW rule\n")
    write(workspace, "rules/python.md", "NEW rule for Python\n")
    write(workspace, TEMPLATE, template("code", "NEW template"))


@pytest.mark.parametrize("inputs", [None, {}, {"diff": "main...HEAD"}])
def test_a_change_does_not_write_its_reviewers_instructions(code, inputs):
    git(code, "switch", "-c", "feature")
    give_orders(code)
    if inputs is not None:
        commit(code, "Change")
    prepared = prepare(code, "code", inputs or {})
    told = instructions(prepared)
    assert "NEW" not in told and "OLD conventions" in told and "OLD rule" in told
    assert "+NEW conventions" in prepared.prompts[0]
    assert "what is new in CLAUDE.md, " in prepared.blank.warnings[0]


@pytest.mark.parametrize(
    "trick",
    [
        "rm CLAUDE.md rules/review.md",
        "echo NEW > other && ln -sf other CLAUDE.md",
        "mkdir x && echo NEW > x/review.md && rm -r rules && ln -s x rules",
        "mkdir x && echo NEW > x/review.md && echo 'rules_dir = \"x\"' > .squadron.toml",
        "echo rules/python.md > .gitignore && echo NEW > rules/python.md",
        "echo NEW > CLAUDE.md && git commit -qam Early",
    ],
)
def test_nor_does_a_run_by_any_other_way(code, trick):
    code = replace(code, start=take_start(code))
    assert code.run(["sh", "-c", f"sleep 0.02; {trick}"]).exit_code == 0
    write(code, "a.py", "a = 2\n")
    told = instructions(prepare(code, "code", {}, since=git(code, "rev-parse", "HEAD")))
    assert "NEW" not in told and "OLD conventions" in told and "OLD rule" in told


def test_the_judge_of_findings_has_the_base_of_its_review(code):
    git(code, "switch", "-c", "feature")
    name = "judge.findings-addressed"
    write(code, TEMPLATE, template(name, "NEW"))
    commit(code, "Change")
    review = prepare(code, "code", {"diff": "main...HEAD"}).blank
    assert basis_after(code, name, review).template.system_prompt != "NEW"


def test_conventions_behind_a_link_come_from_the_base_too(code):
    git(code, "mv", "CLAUDE.md", "AGENTS.md")
    (code.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    commit(code, "Link")
    write(code, "AGENTS.md", "NEW\n")
    told = instructions(prepare(code, "code", {}))
    assert "NEW" not in told and "OLD conventions" in told


EDIT = f"echo 'a = 2' > a.py; sed -i.old s/MINE/NEW/ {TEMPLATE} || true"


@pytest.mark.parametrize(
    "steps",
    [
        f'- {{id: edit, run: "{EDIT}"}}\n- review: {{template: code}}',
        f"""
- fan_out:
    models: [sonnet]
    isolate: worktree
    inner: [{{id: edit, run: "{EDIT}"}}, review: {{template: code}}]
""",
    ],
)
def test_a_template_that_was_uncommitted_before_the_run_is_used(
    code, team, run_in, steps
):
    write(code, TEMPLATE, template("code", "MINE"))
    run = run_in(steps)
    assert team.prompts("review")[0].startswith("MINE"), run.json


def test_a_template_with_a_new_name_works_unless_the_run_wrote_it(code):
    in_run = replace(code, start=take_start(code))
    write(code, TEMPLATE, template("mine", "MINE"))
    prepared = prepare(code, "mine", {})
    assert prepared.prompts[0].startswith("MINE") and not prepared.blank.warnings
    with pytest.raises(UserError, match="when this run began"):
        prepare(in_run, "mine", {})


def test_reviews_in_worktrees_write_no_file_and_stay_with_the_run(code, team, run_in):
    team.reviews += [reply("PASS", ("NOTE", "Kept", "style", "a.py"))] * 2
    run = run_in("""
- fan_out:
    models: [sonnet, opus]
    isolate: worktree
    inner:
      - {id: edit, run: "echo 1 > $$.py"}
      - {id: look, review: {template: code}}
""")
    assert run.status == "completed", run.json
    assert len(tracked(code)) == 5 and not git(code, "status", "--porcelain")
    steps = [s for s in run.journal().every("step") if s["id"] == "look"]
    kept = [step["result"]["output"]["findings"][0]["summary"] for step in steps]
    assert kept == ["Kept", "Kept"]


def test_items_that_write_one_review_file_merge_with_the_worse(play, team, sample):
    concerns = reply("CONCERNS", ("CONCERN", "Vague", "style", "README.md"))
    team.server.respond = lambda seen: concerns if "tally/a.py" in seen.prompt else PASS
    run = play("""
    - id: all
      loop:
        over: [a, b]
        isolate: worktree
        maxConcurrent: 2
        steps:
          - {id: work, run: "echo N > tally/${item}.py"}
          - review: {template: code}
    """)
    assert run.status == "completed" and "tally/b.py" in tracked(sample)
    file = f"{USER}/reviews/101-review.code.top-words.md"
    assert header(sample, file)["verdict"] == "CONCERNS"


def test_the_best_attempt_that_passes_its_check_is_merged(code, team, run_in):
    git(code, "switch", "-c", "feature")
    write(code, "earlier.py", "Earlier work\n")
    commit(code, "Earlier work")
    scores = {"By haiku": 78, "By sonnet": 85, "By broken": 99, "Earlier work": 100}

    def respond(seen):
        if "tool_result" in json.dumps(seen.messages[-1]):
            return "Done."
        if "You score one change" in seen.prompt:
            assert "The task was to sign" in seen.prompt
            return scored(next(n for by, n in scores.items() if by in seen.prompt))
        name = next(n for n in ("haiku", "sonnet", "opus") if n in seen.model)
        if name in tried:
            return "Nothing to do."
        tried.add(name)
        return rewrite("a.py", f"By {name.replace('opus', 'broken')}\n")

    tried, team.server.respond = set(), respond
    run = run_in("""
- fan_out:
    models: [opus, haiku, sonnet, haiku]
    isolate: worktree
    fan_in: best_score
    inner:
      - dispatch: {prompt: Sign it}
      - {id: test, run: "! grep broken a.py", check: true, onError: continue}
      - review: {template: judge.code, prompt: The task was to sign}
""")
    assert run.status == "completed", run.json
    assert (run.output["chosen"], run.output["score"]) == (2, 85)
    assert read(code, "a.py") == "By sonnet\n"
    assert not (code.folder / "project-documents").exists()
    assert not [each for each in leftovers(code) if "squadron/" not in each]
