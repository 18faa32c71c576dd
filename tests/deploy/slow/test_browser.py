"""The run's page and the gate's form, in Chromium."""

import os
import shutil
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.support.hosts import git, until
from tests.support.model_server import ModelServer
from tests.support.team import Team

EXAMPLES = Path(__file__).parents[3] / "examples"
pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api")
expect, sync_playwright = playwright.expect, playwright.sync_playwright

PIPELINE = """
name: release-notes
steps:
  - id: collect-changes
    run: echo 3 commits
  - id: draft-notes
    run: |
      cat <<'END'
      ## Version 1.4
      - Counting is twice as fast
      - Mends a crash on ![empty](/empty.png) ``` files
      END
  - id: approve
    gate:
      prompt: Publish these notes?
      preview: $draft-notes.stdout
      input:
        - {name: channel, label: Channel, type: select, options: [beta, stable]}
  - id: publish-notes
    when: $approve.approved
    run: echo ${approve.json.input.channel} ${approve.json.approvedBy} >> "$STEPS"
  - {id: announce, gate: Announce it?}
"""


@pytest.fixture
def page(prefect, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1560, "height": 960})
        page.set_default_timeout(45_000)
        expect.set_options(timeout=60_000)
        page.route(lambda url: not url.startswith(prefect.url), lambda r: r.abort())
        yield page
        # For whoever has to find out why a test failed.
        page.screenshot(path=tmp_path / "last.png")
        (tmp_path / "last.txt").write_text(page.locator("body").aria_snapshot())


def test_the_page_names_the_steps_and_its_form_resumes_the_run(site, prefect, page):
    site.write(PIPELINE)
    site.sq("compile", "main.yaml")
    site.worker()
    site.deploy()
    run = prefect.start_run("release-notes")
    prefect.form(run)

    page.goto(f"{prefect.url}/runs/flow-run/{run}")
    page.get_by_role("tablist").get_by_text("Task Runs").click()
    for name in ("collect-changes", "draft-notes"):
        expect(page.get_by_role("link", name=name)).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    form = page.get_by_role("dialog")
    expect(form.get_by_text("![empty](/empty.png) ``` files")).to_be_visible()
    assert form.locator("img").count() == 0
    for label, option in ("Decision", "approve"), ("Channel", "stable"):
        field = form.locator(".schema-form-property", has_text=label)
        # In this Chromium, no list of the older UI opens on a click.
        field.get_by_role("group").get_by_role("button").press("ArrowDown")
        page.get_by_role("option", name=option).click()
    form.get_by_role("textbox").first.fill("reviewer")
    if picture := os.environ.get("SQUADRON_TEST_SCREENSHOT"):
        page.screenshot(path=picture)
    form.get_by_role("button", name="Submit").click()
    expect(form).to_be_hidden()
    until(site.steps, "the step after the gate")
    assert site.steps() == ["stable", "reviewer"]

    # The second gate, in the UI that is to replace that one.
    prefect.form(run)
    page.goto(f"{prefect.url}/v2/runs/flow-run/{run}")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_role("link", name="publish-notes")).to_be_visible()
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Resume").click()
    form.get_by_role("button", name="Select Decision").click()
    page.get_by_role("option", name="reject").click()
    form.get_by_role("button", name="Resume").click()
    expect(form).to_be_hidden()
    prefect.await_state(run, "Completed")
    decisions = site.sq("runs", "show", run, "--json").json["decisions"]
    assert [(d["approved"], d["via"]) for d in decisions] == [
        (True, "Prefect"),
        (False, "Prefect"),
    ]


def test_the_page_draws_two_rounds_and_a_gate(site, prefect, page):
    site.write((EXAMPLES / "fix-and-review.yaml").read_text())
    site.push({"notes.txt": "original\n"})
    git(site.folder, "config", "user.name", "Author")
    git(site.folder, "config", "user.email", "author@example.invalid")
    check = "echo . >> notes.txt; test $(wc -l < notes.txt) = 3"
    with ModelServer(respond=Team()) as model:
        arguments = "-p", "task=Mend it", "-p", f"command={check}"
        waiting = site.sq("run", "main.yaml", *arguments, env=model.env(), code=2)
        run = waiting.json["runId"]
        site.sq("resume", run, "--approve", "yes", env=model.env())

    def nodes():
        graph = prefect.get(f"/flow_runs/{run}/graph-v2")["nodes"]
        return len(graph) == 8 and [node for _, node in graph]

    drawn = until(nodes, "the graph")
    assert [
        node["label"].rpartition(" - ")[2] for node in drawn if not node["parents"]
    ] == ["fix"]
    page.goto(f"{prefect.url}/runs/flow-run/{run}")
    expect(page.locator("canvas").first).to_be_visible()
    page.get_by_role("tablist").get_by_text("Task Runs").click()
    expect(page.get_by_role("link", name="judge (round 2)")).to_be_visible()
    if picture := os.environ.get("SQUADRON_TEST_GRAPH_SCREENSHOT"):
        page.get_by_role("button", name="Run Graph Options").click()
        page.get_by_text("Dependency grid").click()
        page.get_by_role("button", name="Run Graph Options").click()
        page.get_by_role("button", name="Recenter graph").click()
        # The canvas animates, and tells nobody when it has done.
        page.wait_for_timeout(3000)
        page.locator("canvas").first.screenshot(path=picture)


CHANGE = """
name: tidy-up
steps:
  - id: work
    run: |
      echo 'x = 2' > app.py
      echo '``` <img src=/x.png>' > '![new](x.png).md'
  - {id: approve, gate: "Ship it?"}
  - {id: more, run: echo y > more.txt}
  - {id: again, gate: "And this?"}
"""


def test_a_phone_shows_the_change_before_the_first_field(site, prefect, page):
    site.write(CHANGE)
    site.sq("compile", "main.yaml")
    site.push({"app.py": "x = 1\n"})
    first = site.worker()
    site.deploy()
    run = prefect.start_run("tidy-up")
    prefect.form(run)
    assert "-x = 1\n+x = 2\n" in site.sq("runs", "diff", run).stdout
    first.destroy()

    page.set_viewport_size({"width": 390, "height": 664})
    form = page.get_by_role("dialog")
    for ui in "", "/v2":
        page.goto(f"{prefect.url}{ui}/runs/flow-run/{run}")
        if ui:
            page.get_by_role("button", name="Open menu").click()
            page.get_by_role("menuitem", name="Resume").click()
            field = form.get_by_role("button", name="Select Decision")
        else:
            page.get_by_role("banner").get_by_role("button").last.click()
            page.locator(".p-overflow-menu").get_by_text("Resume").click()
            field = form.locator(".schema-form-property__fields").first
        expect(field).to_be_visible()
        if folder := os.environ.get("SQUADRON_TEST_PHONE_SCREENSHOTS"):
            page.screenshot(
                path=f"{folder}/{ui[1:] or 'v1'}.png", animations="disabled"
            )
        # The older UI gives the form's own description no room.
        which = 0 if ui else -1
        count = form.get_by_text("2 files changed").nth(which)
        link = form.get_by_role("link", name="See the patch").nth(which)
        for part in count, link:
            expect(part).to_be_in_viewport(ratio=0.99)
            assert part.bounding_box()["y"] < field.bounding_box()["y"]
        # A trial fails if anything lies over the link.
        link.click(trial=True)
        page.goto(urljoin(page.url, link.get_attribute("href")))
        expect(page.get_by_text("+x = 2").first).to_be_visible()
        assert page.locator("img[src$='x.png']").count() == 0

    # A fresh worker has the first snapshot, and the one that was approved.
    site.worker()
    again = site.resume(run, "--approve", "yes", code=2).json["requiresApproval"]
    assert [file["path"] for file in again["changes"]["files"]] == ["more.txt"]
    assert site.sq("runs", "diff", run).stdout.count("diff --git") == 3
