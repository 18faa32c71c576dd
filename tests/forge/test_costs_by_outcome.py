"""`squadron costs --by outcome`."""

from squadron_gen.cli.pull_request_states import find_outcomes
from squadron_gen.runs.outcomes import Outcomes, read_for_outcomes
from squadron_gen.runtime.journal.journal import Journal


def run_of(*steps):
    journal = Journal()
    for address, kind, result in steps:
        journal.put(
            "step", address, type=kind, result={"status": "completed", **result}
        )
    return read_for_outcomes(Journal(journal.store))


def spent(address, usd):
    return address, "spawn", {"usage": {"cost_usd": usd, "input_tokens": 3}}


def proposed(
    address, number, url="https://forge.example", name="a/b", kind="pull-request"
):
    output = {
        "number": number,
        "repository": name,
        "url": f"{url}/{name}/pull/{number}",
    }
    return address, kind, {"output": output}


def test_each_pull_request_has_the_cost_of_the_work_that_went_into_it():
    outcomes = Outcomes()
    batch = [spent("plan", 1), spent("all/0/fix", 2), spent("all/1/fix#2", 4)]
    outcomes.add("a", run_of(*batch, proposed("all/0/pr", 1), proposed("all/1/pr", 2)))
    merge = proposed("merge", 1, kind="merge-pull-request")
    outcomes.add("b", run_of(spent("fix", 8), proposed("pr", 1), merge))
    outcomes.add("c", run_of(spent("fix", 16)))
    costs = outcomes.to_json()
    assert [
        (r["outcome"], r["pullRequests"], r["runs"], r["costUsd"])
        for r in costs["rows"]
    ] == [
        ("merged", 1, 2, 10.5),
        ("closed", 0, 0, 0),
        ("open", 0, 0, 0),
        ("unknown", 1, 1, 4.5),
        ("none", 0, 1, 16),
    ]
    assert (costs["runs"], costs["costUsd"], costs["inputTokens"]) == (3, 31, 15)


def test_only_a_forge_that_a_pipeline_names_is_asked(forge, tmp_path):
    outcomes, clone = Outcomes(), forge.writer.clone(tmp_path / "clone")
    for branch in "abc":
        commit = forge.writer.push(branch, {branch: "new\n"})
        number = forge.writer.open_pull_request(branch)
        outcomes.add(branch, run_of(proposed("pr", number, forge.url, forge.name)))
    forge.writer.close(2)
    forge.writer.client().merge(3, commit)
    assert "3 pull requests is unknown: no pipeline" in find_outcomes(outcomes, clone)

    head = f"name: main\n{forge.key}\nargs: {{n: {{required: true}}}}\n"
    (clone / "main.yaml").write_text(head + "steps: [{id: read, issue: $args.n}]")
    assert find_outcomes(outcomes, clone) is None
    states = [each.outcome for each in outcomes.pulls.values()]
    assert states == ["open", "closed", "merged"]
