"""The run's page and the gate's form, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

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
"""


@pytest.fixture
def page(prefect):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.route(lambda url: not url.startswith(prefect.url), lambda r: r.abort())
        yield page


def test_the_page_names_the_steps_and_its_form_resumes_the_run(site, prefect, page):
    site.write(PIPELINE)
    site.sq("compile", "main.yaml")
    site.worker()
    site.deploy()
    run = prefect.start_run("release-notes")
    prefect.form(run)

    page.goto(f"{prefect.url}/runs/flow-run/{run}?tab=Task+Runs")
    for name in ("collect-changes", "draft-notes"):
        expect(page.get_by_role("link", name=name)).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    form = page.get_by_role("dialog")
    expect(form.get_by_text("![empty](/empty.png) ``` files")).to_be_visible()
    assert form.locator("img").count() == 0

    def choose(label, option):
        form.locator(".p-label", has_text=label).last.get_by_role("button").last.click()
        page.get_by_role("option", name=option).last.click()

    page.screenshot(path="/tmp/deploy-shot0.png")
    open("/tmp/deploy-form.html", "w").write(form.inner_html())
    choose("Decision", "approve")
    choose("Channel", "stable")
    form.get_by_role("textbox").first.fill("reviewer")
    if picture := os.environ.get("SQUADRON_TEST_SCREENSHOT"):
        page.screenshot(path=picture)
    form.get_by_role("button", name="Submit").click()

    expect(form).to_be_hidden()
    prefect.await_state(run, "Completed")
    assert site.steps() == ["stable", "reviewer"]
    page.goto(f"{prefect.url}/runs/flow-run/{run}?tab=Task+Runs")
    expect(page.get_by_role("link", name="publish-notes")).to_be_visible()
