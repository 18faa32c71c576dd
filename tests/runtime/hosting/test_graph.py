"""What Prefect's page shows of a run: names, edges, gates and skips."""

from tests.support.project import eventually

PIPELINE = """
    name: %s
    steps:
      - {id: list, run: echo home}
      - {id: other, run: echo other}
      - id: pages
        loop: {over: [about, home], maxConcurrent: 2, steps: [{id: copy, run: echo}]}
      - loop:
          name: mend
          max: 2
          until: action.success
          steps: [{id: fix, run: test -e once || ! touch once}]
      - {id: ask, gate: Go?}
      - {id: never, when: "!$ask.approved", run: echo}
      - {id: last, run: "echo ${list.stdout}"}
"""


def graph(api, run, last):
    """By name: each task run's state, and the names of its upstream ones."""

    def recorded():
        chosen = {"flow_runs": {"id": {"any_": [run]}}}
        found = api.post("/task_runs/filter", json=chosen).json()
        states = {(each["name"], each["state_name"]) for each in found}
        return last in states and found

    task_runs = eventually(recorded, "the task runs")
    names = {each["id"]: each["name"] for each in task_runs}
    assert len(set(names.values())) == len(names)
    return {
        each["name"]: (
            each["state_name"],
            {names[e["id"]] for inputs in each["task_inputs"].values() for e in inputs},
        )
        for each in task_runs
    }


def test_each_task_run_has_a_name_and_the_steps_that_it_read_or_followed(
    project, api, name
):
    project.write(PIPELINE % name)
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    assert graph(api, run, ("ask", "Waiting"))["ask"] == ("Waiting", {"fix (round 2)"})
    project.sq("resume", run, "--approve", "yes")
    assert graph(api, run, ("last", "Completed")) == {
        "list": ("Completed", set()),
        "other": ("Completed", {"list"}),
        "copy [about]": ("Completed", {"other"}),
        "copy [home]": ("Completed", {"other"}),
        "fix (round 1)": ("Failed", {"copy [about]", "copy [home]"}),
        "fix (round 2)": ("Completed", {"fix (round 1)"}),
        "ask": ("Approved", {"fix (round 2)"}),
        "never": ("Skipped", {"ask"}),
        "last": ("Completed", {"never", "list"}),
    }
