"""`squadron diff`, in real repositories."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.support.diffs import risks, risks_of

RELEASE = """\
name: release
budget: {usd: 5}
secrets: [TOKEN]
args:
  image: {default: app}
  check: {default: make test}
steps:
  - id: check
    run: ${args.check | raw}
  - id: notes
    permissions: read-only
    spawn: {task: "Write notes.\\nKeep them short.", model: haiku}
  - id: approve
    gate:
      prompt: Deploy?
      requiredApprovers: [lead, sre]
      allowSelfApproval: false
  - id: deploy
    run: ship ${args.image}
    when: $approve.approved
  - id: tell
    run: announce
    when: $deploy.status == "completed"
  - {id: last-word, gate: {prompt: "Sure?", onReject: fail}}
  - {id: wipe, run: wipe}
  - {id: kid, pipeline: stages/kid.yaml}
"""
KID = """\
name: kid
steps:
  - {id: ask, gate: "Go?"}
  - id: choose
    branch:
      conditions: [{when: "!$ask.approved", steps: []}]
      default: [{id: push, run: push}]
"""
GUARD = "    when: $approve.approved\n"
LAX_GUARD = "    when: $approve.approved || $args.image\n"
LAST_WORD = '  - {id: last-word, gate: {prompt: "Sure?", onReject: fail}}\n'
WIPE = "  - {id: wipe, run: wipe}\n"
USER = "project-documents/user"


@pytest.fixture
def repo(here):
    here.write(RELEASE)
    here.write(KID, "stages/kid.yaml")
    here.write('pipelines = "."', ".squadron.toml")
    here.commit()
    return here


def test_a_lost_guard_is_the_first_thing_reported(repo):
    repo.write("name: a\nsteps: [{id: x, run: new}]", "a-first.yaml")
    repo.edit("usd: 5", "usd: 50")
    repo.edit(GUARD, LAX_GUARD)
    status = repo.git("status", "--porcelain")
    assert repo.sq("diff", "--fail-on-risk", code=1).stdout.startswith(
        "## Risky changes\n\n- **Guard removed** in `main.yaml`:"
        " `deploy` no longer needs `$approve.approved`\n"
    )
    assert repo.git("status", "--porcelain") == status


def test_form_and_comments_are_no_change(repo):
    repo.edit(
        "    run: ship ${args.image}\n" + GUARD,
        f"{GUARD}    # Why.\n    type: run\n    command: 'ship ${{ args.image }}'\n",
    )
    repo.edit(
        "name: release\nbudget: {usd: 5}\n", "budget:\n  usd: 5.0\nname: release\n"
    )
    repo.edit("{default: app}", "{description: What to ship, default: app}")
    (repo / "stages/kid.yaml").write_bytes(
        KID.replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert repo.sq("diff", "--fail-on-risk").stdout == ""


@pytest.mark.parametrize(
    "old, new, risk",
    [
        (
            "$approve.approved",
            "$approve.approved || $args.image",
            "Guard removed: `deploy`",
        ),
        ("$approve.approved", '"!$approve.approved"', "Guard removed: `deploy`"),
        ('    when: $deploy.status == "completed"\n', "", "Guard removed: `tell`"),
        (LAST_WORD, "", "Gate removed: `last-word`"),
        (LAST_WORD + WIPE, WIPE + LAST_WORD, "Gate bypassed: `wipe`"),
        ("onReject: fail", "onReject: continue", "Guard removed: rejecting"),
        ("steps:", "onError: continue\nsteps:", "Check relaxed: a failure of"),
        ("id: last-word,", "id: last-word, when: $args.image,", "Gate narrowed"),
        ("prompt: Deploy?", "prompt: Deploy?\n      autoApprove: true", "Gate removed"),
        ("[lead, sre]", "[lead, sre, bot]", "Approvers widened: `bot`"),
        ("[lead, sre]", "[]", "Approvers widened: anyone"),
        ("Approval: false", "Approval: true", "Approvers widened: whoever"),
        (
            WIPE,
            WIPE + "  - {id: more, run: curl x}\n",
            "New command: `more` runs `curl x`",
        ),
        ("run: wipe", "run: wipe /", "Command changed: `wipe`"),
        ("run: wipe", "run: wipe, env: {PATH: /tmp}", "Environment changed"),
        ("make test", "make ship", "Command changed: `args.check`"),
        ("ship ${args.image}", "ship ${args.image | raw}", "New raw value: `deploy`"),
        ("[TOKEN]", "[TOKEN, KEY]", "New secret: `KEY`"),
        ("Write notes.", "Write ${env.TOKEN}.", "Secret used: `notes`"),
        ("read-only", "full", "Permissions raised: `notes`"),
        ("    permissions: read-only\n", "", "Permissions raised: `notes`"),
        (WIPE, WIPE + "  - {id: more, spawn: hi}\n", "New agent: `more`"),
        ("args:", "deploy: {setup: [make]}\nargs:", "Command changed: `deploy.setup`"),
        ("args:", "deploy: {secrets: {A: b}}\nargs:", "New secret: `deploy.secrets`"),
        ("usd: 5", "usd: 6", "Budget raised: `usd` goes from 5 to 6"),
        ("budget: {usd: 5}\n", "", "Budget raised: `usd` goes from 5 to 25"),
    ],
)
def test_risky_edits(repo, old, new, risk):
    repo.edit(old, new)
    assert risks(repo)[0].startswith(risk)


@pytest.mark.parametrize(
    "old, new, shown",
    [
        ("$approve.approved", "$args.image && $approve.approved", "`when`"),
        ("$approve.approved", "$approve.approved == true", "`when`"),
        ("[lead, sre]", "[lead]", "`requiredApprovers`"),
        ("usd: 5", "usd: 4", "`budget.usd`: `5` → `4`"),
        ("args:", "deploy: {tags: [a]}\nargs:", "`deploy.tags`"),
        ("short", "long", "    -Keep them short.\n    +Keep them long."),
        ("model: haiku", "model: haiku, fallback: [opus]", "`fallback`"),
        ("args:", "fallback: [opus, gpt54]\nargs:", "opus"),
        ("read-only", "none", "`read-only` → `none`"),
        (WIPE, WIPE + "  - {id: more, spawn: hi, permissions: none}\n", "`more`"),
        ("id: wipe", "id: clean", "`id`: `wipe` → `clean`"),
        (WIPE, "", "- Removed `wipe` (run)"),
    ],
)
def test_other_edits_are_shown_as_no_risk(repo, old, new, shown):
    repo.edit(old, new)
    assert shown in repo.sq("diff", "--fail-on-risk").stdout


@pytest.mark.parametrize(
    "budget, setting, risk",
    [
        ("budget: {usd: 100}", "", "`usd` goes from 25 to 100"),
        ("budget: {usd: 10}", "", None),
        ("budget: {tokens: 1000}", "", None),
        ("", "budget.usd = 30", "`budget.usd` goes from 25 to 30"),
        ("", "budget.usd = 0", "`budget.usd` goes from 25 to no limit"),
        ("", "budget.usd = 5", None),
    ],
)
def test_more_than_the_default_budget_is_a_risk(repo, budget, setting, risk):
    repo.edit("budget: {usd: 5}", "# None.")
    repo.commit()
    repo.edit("# None.", budget)
    repo.write(f'pipelines = "."\n{setting}', ".squadron.toml")
    assert risks(repo) == [f"Budget raised: {risk}"] * bool(risk)


def test_a_new_gates_approver_may_answer_the_runs_own_questions(repo):
    gate = "  - {id: also, gate: {prompt: Sure?, approvers: [lead, bot]}}\n"
    repo.edit("  - id: deploy\n", f"{gate}  - id: deploy\n")
    (risk,) = risks(repo)
    assert risk.startswith("Approvers widened: `bot` may now approve a run's own")


def test_signers_are_covered(repo):
    repo.write("lead ssh-ed25519 AAAAone\n", "signers")
    repo.edit("args:", "signers: signers\nargs:")
    assert risks(repo) == []
    repo.commit()
    repo.write("lead ssh-ed25519 AAAAtwo\n", "signers")
    assert risks(repo) == ["Approvers widened: `lead` has a new key among the signers"]
    repo.edit("signers: signers\n", "")
    assert risks(repo) == ["Approvers widened: approvals need no signature now"]


def test_a_sub_pipeline_is_covered_and_an_arm_is_a_guard(repo):
    repo.edit('"!$ask.approved"', '"!$ask.approved && $env.X"', "stages/kid.yaml")
    assert risks(repo, "main.yaml") == [
        "Guard removed: `push` no longer needs `!!$ask.approved`"
    ]


def test_refs_work_as_in_git_and_from_a_subfolder(repo, monkeypatch):
    repo.git("checkout", "-qb", "topic")
    repo.git("checkout", "-q", "main")
    repo.edit("usd: 5", "usd: 1")
    repo.commit()
    repo.git("checkout", "-q", "topic")
    assert (len(risks(repo, "main")), risks(repo, "main...")) == (1, [])
    monkeypatch.chdir("stages")
    assert len(risks(repo, "main", "../main.yaml")) == 1
    assert "git has no commit" in repo.sq("diff", "--", "--output=x", code=1).stderr


def test_errors_hide_nothing(repo):
    repo.edit("$approve.approved", "$aprove.approved")
    assert "main.yaml:20:11: error" in repo.sq("diff", code=1).stderr
    repo.commit()
    repo.edit("$aprove", "$approve")
    assert risks(repo)[0].startswith("Not compared")


def test_a_pipeline_that_leaves_the_project_is_still_compared(repo):
    repo.write('pipelines = "stages"', ".squadron.toml")
    repo.edit(GUARD, LAX_GUARD)
    assert risks(repo)[0].startswith("Guard removed")


def test_users_text_stays_text_in_markdown(repo):
    nasty = "`` <img src=x> **b** [a](b)\\n```\\n# h\\r\\u202e"
    repo.edit("Write notes.", nasty)
    repo.edit(WIPE, f"  - {{id: wipe, run: \"echo '{nasty}'\"}}\n")
    report = repo.sq("diff").stdout
    tags = set(re.findall(r"<(\w+)", MarkdownIt().render(report)))
    assert tags - {"p"} == {"h2", "ul", "li", "strong", "code", "pre"}
    assert "\\r\\u202e" in report


def test_review_templates_and_events_are_covered(repo):
    template = "name: tone\nsystem_prompt: Be strict.\njudge: {pass_floor: 80}\n"
    repo.write(template, f"{USER}/templates/tone.yaml")
    repo.write("bindings: {commit: [{action: a.b}]}", f"{USER}/events.yaml")
    repo.commit()
    repo.write(
        "name: tone\njudge: {}\nsystem_prompt: Be kind.", f"{USER}/templates/tone.yaml"
    )
    repo.write("name: code", f"{USER}/templates/other.yaml")
    repo.write(
        "plugins: [x]\ndisable: [squadron.frontmatter-gate]", f"{USER}/events.yaml"
    )
    assert risks(repo) == [
        "Check removed: `squadron.frontmatter-gate` is disabled",
        "Check removed: `a.b` on `commit` no longer runs",
        "Review replaced: the built-in `code` is no longer used",
        "Floor lowered: `pass_floor` goes from 80 to 75",
        "Model changed: its reviews go from `sonnet` to `none`",
        "Prompt changed: its reviews decide what runs, and its `system_prompt` changes",
        "New plugin: `x` is imported",
    ]
    assert "`Be strict.` → `Be kind.`" in repo.sq("diff").stdout


def test_the_manifest_in_force_is_compared_whatever_its_suffix(repo):
    repo.write("bindings: {commit: [{action: my.check}]}", f"{USER}/events.yaml")
    repo.commit()
    repo.git("mv", f"{USER}/events.yaml", f"{USER}/events.yml")
    assert repo.sq("diff").stdout == ""
    repo.commit()
    lost = ["Check removed: `my.check` on `commit` no longer runs"]
    repo.write("plugins: []", f"{USER}/events.yaml")
    assert risks(repo) == lost
    for name in "events.yaml", "events.yml":
        (repo / USER / name).unlink()
    assert risks(repo) == lost


def test_three_dots_take_the_commit_that_both_names_share(repo):
    repo.git("branch", "early")
    repo.edit(GUARD, LAX_GUARD)
    repo.commit()
    assert risks(repo, "main...") == []
    assert risks(repo, "main...early")[0].startswith("Guard removed")
    assert (
        'no commit "main...absent"' in repo.sq("diff", "main...absent", code=1).stderr
    )


def test_a_stray_comma_adds_no_folder(repo):
    repo.write('pipelines = "stages, "', ".squadron.toml")
    repo.commit()
    repo.edit(GUARD, "")
    assert repo.sq("diff").stdout == ""


def test_an_agents_own_permissions_override_those_beside_its_step(here):
    step = "{id: a, permissions: read-only, spawn: {task: Go., permissions: LEVEL}}"
    old, new = ([step.replace("LEVEL", level)] for level in ("none", "full"))
    assert risks_of(here, old, new) == [
        "Permissions raised: `a` goes from `none` to `full`"
    ]


def test_the_permissions_of_a_loops_resolve_do_not_reach_its_steps(here):
    review = "{review: {name: r, template: code}}"
    loop = (
        "{loop: {max: 2, until: review.pass, accept_if: review.concerns_or_better,"
        " resolve: {permissions: read-only}, steps: [STEPS]}}"
    )
    old = loop.replace("STEPS", review)
    new = loop.replace("STEPS", "{dispatch: {name: fix, prompt: Fix it.}}, " + review)
    assert "New agent: `fix` has the default permissions" in risks_of(
        here, [old], [new]
    )
