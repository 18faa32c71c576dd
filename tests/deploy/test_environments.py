"""`deploy.environments` in the compiler, in `diff` and in a plan that needs no server."""

from types import SimpleNamespace

import pytest
import yaml

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.hosting.flow_runs import STEP, ProgressLabels
from squadron_gen.runtime.hosting.settings import Hosting, in_environment
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.budget import Ledger
from tests.support.diffs import risks

PIPELINE = """\
name: main
args: {depth: {required: true}, mode: fast}
deploy:
  args: {mode: slow}
  schedules: [{interval: 1h}]
  secrets: {A: a, B: b}
  environments:
    staging: {pool: small, args: {depth: 1}, schedules: []}
    production: {pool: large, args: {depth: 9}, secrets: {B: live}}
steps: [{id: a, run: "echo ${args.depth}"}]
"""


@pytest.fixture
def repo(here):
    here.write(PIPELINE)
    here.sq("compile", "main.yaml")
    here.commit()
    return here


def dry_run(repo, *words, code=0):
    return repo.sq("deploy", "--dry-run", *words, code=code)


def test_maps_are_merged_and_lists_replaced(repo):
    staging, production = (
        yaml.safe_load(dry_run(repo, "--env", name).stdout)["deployments"][0]
        for name in ("staging", "production")
    )
    assert (staging["name"], staging["work_pool"]["name"]) == ("main-staging", "small")
    assert production["parameters"] == {"mode": "slow", "depth": 9}
    assert "schedules" not in staging and production["schedules"]
    module = (repo / "generated/main.py").read_text()
    assert '"production": Hosting(secrets={"A": "a", "B": "live"})' in module


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--env", "qa"], "choose from: production, staging"),
        (["main.yaml", "--env", "qa"], "choose from: staging, production"),
        ([], "give --env one of: staging, production"),
        (["--pool", "any"], 'would lack the argument "depth"'),
    ],
)
def test_mistakes(repo, words, error):
    assert error in dry_run(repo, *words, code=1).stderr


def test_an_inherited_schedule_needs_its_arguments_in_each_environment(repo):
    repo.edit("args: {depth: 9}, ", "")
    said = repo.sq("validate", "main.yaml", code=1).stderr
    assert 'in production would lack the argument "depth"' in said


@pytest.mark.parametrize(
    ("old", "new", "reached"),
    [
        ("depth: 9", "depth: 8", "`production`"),
        ("B: b", "B: c", "`staging`"),
        ("1h", "2h", "`production`"),
        ("echo", "print", "`staging`, `production`"),
    ],
)
def test_diff_says_what_a_change_reaches(repo, old, new, reached):
    repo.edit(old, new)
    assert f"Environments reached: {reached}\n" in repo.sq("diff").stdout


def test_an_environments_secret_is_a_risk(repo):
    repo.edit("B: live", "B: other")
    assert "production.secrets" in risks(repo)[0]


def test_a_plan_from_the_file_alone(repo):
    theirs = "  - {name: by-hand, entrypoint: flow.py:main}\n"
    repo.write(dry_run(repo, "--env", "staging").stdout + theirs, "prefect.yaml")
    assert "keep    main-staging" in dry_run(repo, "--env", "staging").stderr
    repo.edit("depth: 1", "depth: 2")
    moved = dry_run(repo, "--env", "staging", "--pool", "other").stderr
    assert 'from "small" to "other"; change its arguments' in moved

    repo.edit("staging:", "preview:")
    repo.sq("compile")
    before = repo.files()
    pruned = dry_run(repo, "--env", "preview", "--prune")
    assert "remove  main-staging" in pruned.stderr and repo.files() == before
    names = [each["name"] for each in yaml.safe_load(pruned.stdout)["deployments"]]
    assert names == ["by-hand", "main-preview"]


def test_a_pipeline_that_is_broken_or_not_named_is_no_orphan(repo):
    repo.write("name: other\nsteps: []", "flows/other.yaml")
    repo.sq("compile", "flows/other.yaml")
    repo.write(dry_run(repo, "flows/other.yaml", "--pool=p").stdout, "prefect.yaml")
    words = "main.yaml", "--env", "staging", "--prune"
    assert "other" not in dry_run(repo, *words).stderr
    repo.write("name: other\nsteps: [", "flows/other.yaml")
    assert "nothing is pruned" in dry_run(repo, *words, code=1).stderr


def test_a_module_knows_when_an_environment_is_gone(here):
    here.write("name: a\ndeploy: {environments: {live: {}}}\nsteps: []")
    assert '{"live": Hosting()}' in here.sq("compile", "main.yaml", "--stdout").stdout
    journal = Journal()
    journal.put(Records.DEPLOYED, 1, environment="staging")
    for known in {}, {"live": Hosting()}:
        with pytest.raises(UserError, match='"staging", which is gone'):
            in_environment(Hosting(environments=known), journal)


def test_a_year_is_not_taken_for_seconds(here):
    assert "such as 7d" in here.sq("costs", "--since", "2026", code=1).stderr


def test_an_alert_names_the_branch_that_goes_on():
    sent = {}
    client = SimpleNamespace(update_flow_run_labels=lambda _, new: sent.update(new))
    labels = ProgressLabels(client, None, Ledger())
    labels.at("both/slow"), labels.at("both/quick"), labels.ended("both/quick")
    labels.send()
    assert sent[STEP] == "both/slow"
