"""One pipeline in two environments, the plan, and pruning."""

import pytest
import yaml

pytestmark = pytest.mark.slow

PIPELINE = """
args: {target: {required: true, type: string}}
deploy:
  tags: [shared]
  secrets: {TOKEN: NAME-staging}
  triggers: [{expect: [never.sent], match: {a: b}}]
  environments:
    staging:
      pool: NAME
      args: {target: beta}
      schedules: [{interval: 3d}, {rrule: "FREQ=YEARLY"}]
    production:
      pool: NAME-2
      args: {target: live}
      schedules: [{cron: 0 3 1 1 *, timezone: Europe/Paris}]
      secrets: {TOKEN: NAME-production}
steps:
  - id: say
    run: echo "${args.target}:${#TOKEN}:$POOL" >> "$STEPS"
  - {id: ask, when: $args.target == live, gate: {prompt: Go?, onReject: fail}}
  - {id: end, run: echo end >> "$STEPS"}
"""


def test_from_two_environments_to_a_rename(site, prefect):
    old, second = site.name, f"{site.name}-2"
    site.pool(second)
    prefect.block("secret", f"{old}-staging", value="four")
    prefect.block("secret", f"{old}-production", value="sixsix")
    site.pipeline(PIPELINE.replace("NAME", old))
    site.push()

    def deploy(environment, *more):
        return site.sq("deploy", "--env", environment, *more).stderr

    def deployments():
        found = prefect.post("/deployments/filter")
        return {each["name"]: each for each in found if old in each["name"]}

    def is_automated(deployment):
        return deployment["id"] in str(prefect.post("/automations/filter"))

    assert f'create  {old}-staging, on "{old}"' in deploy("staging", "--dry-run")
    assert not deployments() and not (site / "prefect.yaml").exists()
    deploy("staging"), deploy("production")
    assert f"keep    {old}-staging, as it is" in deploy("staging", "--dry-run")
    moved = deploy("production", "--pool", old, "--dry-run")
    assert f'move    {old}-production, from "{second}" to "{old}"\n' in moved
    (nightly,) = deployments()[f"{old}-production"]["schedules"]
    assert nightly["schedule"]["cron"] == "0 3 1 1 *"

    site.worker(env={"POOL": "one"})
    site.worker(env={"POOL": "two"}, pool=second)
    start = "run", "main.yaml", "--deployment", "--env"
    site.sq(*start, "staging")
    token = site.sq(*start, "production", code=2).token
    assert {"beta:4:one", "end", "live:6:two"} == set(site.steps())

    staging = deployments()[f"{old}-staging"]
    same = {
        k: staging[k] for k in ("flow_id", "pull_steps", "job_variables", "entrypoint")
    }
    prefect.post("/deployments/", name=f"{old}-copy", **same)
    elsewhere = [
        {"prefect.deployments.steps.set_working_directory": {"directory": "/x"}}
    ]
    other = prefect.post("/flows/", name=f"{old}-theirs")["id"]
    theirs = same | {"flow_id": other, "pull_steps": elsewhere}
    prefect.post("/deployments/", name=f"{old}-theirs-staging", **theirs)

    text = (site / "main.yaml").read_text()
    site.write(text.replace(f"name: {old}", f"name: new-{old}"))
    site.sq("compile")
    site.push()
    plan = deploy("staging", "--dry-run")
    assert plan.count("orphan") == 2
    assert f"{old}-staging has no pipeline; --prune removes it" in plan
    assert f"{old}-production has no pipeline; --prune pauses it" in plan
    deploy("staging", "--prune")
    spared = {f"{old}-copy", f"{old}-theirs-staging", f"new-{old}-staging"}
    assert deployments().keys() == {*spared, f"{old}-production"}
    assert deployments()[f"{old}-production"]["paused"]
    production = deployments()[f"{old}-production"]
    assert is_automated(production) and not is_automated(staging)

    assert (
        site.resume("--token", token, "--approve", "yes").json["status"] == "completed"
    )
    deploy("staging", "--prune")
    assert deployments().keys() == spared
    assert not is_automated(production)
    assert is_automated(deployments()[f"new-{old}-staging"])
    entries = yaml.safe_load((site / "prefect.yaml").read_text())["deployments"]
    assert [each["name"] for each in entries] == [f"new-{old}-staging"]


def test_pruning_spares_a_neighbour_a_copy_and_a_renamed_file(site, prefect, tmp_path):
    name, where = site.name, ("--pool", site.name, "--directory", "/app")
    site.pipeline("deploy: {environments: {live: {}}}\nsteps: [{id: a, run: 'true'}]")
    site.sq("deploy", "main.yaml", *where)

    def plan(*more):
        return site.sq("deploy", *more, *where, "--prune", "--dry-run").stderr

    assert f"note    {name}, made with no --env" in plan("--env", "live")
    missing = site.sq("deploy", *where, "--notify", "absent", "--dry-run", code=1)
    assert "absent" in missing.stderr
    (own,) = [d for d in prefect.post("/deployments/filter") if d["name"] == name]
    prefect.post(f"/deployments/{own['id']}/pause_deployment")
    assert f"note    {name} stays paused" in plan()

    same = {k: own[k] for k in ("pull_steps", "job_variables", "entrypoint")}
    flow = prefect.post("/flows/", name=f"{name}-theirs")["id"]
    prefect.post("/deployments/", name=f"{name}-theirs", flow_id=flow, **same)
    listed = yaml.safe_load((site / "prefect.yaml").read_text())
    listed["deployments"].append({**listed["deployments"][0], "name": f"{name}-copy"})
    (site / "prefect.yaml").write_text(yaml.safe_dump(listed))
    assert "remove" not in plan()
    prefect.post("/deployments/", name=f"{name}-copy", flow_id=own["flow_id"], **same)
    assert "remove" not in plan()

    (site / "main.yaml").rename(site / "moved.yaml")
    assert "remove" not in plan()
    (site / "moved.yaml").unlink()
    assert [line for line in plan().splitlines() if "remove" in line] == [
        f"  remove  {name}, which has no pipeline"
    ]
