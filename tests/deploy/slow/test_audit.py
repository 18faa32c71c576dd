"""`squadron audit` finds what a worker committed, from a clone that saw none of it."""

import pytest

from tests.support.hosts import git

pytestmark = pytest.mark.slow


def test_a_commit_that_a_deployed_run_pushed(site):
    site.pipeline("""
        steps:
          - {id: edit, run: echo made > made.txt}
          - {id: test, run: grep made made.txt, check: true}
          - {id: approve, gate: "Ship it?"}
          - id: ship
            run: |
              git add made.txt
              git -c user.name=Test -c user.email=test@example.com commit -m Made
              git push origin HEAD:refs/heads/made
        """)
    site.push()
    site.worker()
    site.deploy()
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    site.resume(run, "--approve", "yes", "--as", "reviewer")
    git(site.folder, "fetch", "origin")

    (told,) = site.sq("audit", "origin/made", "--json").json["runs"]
    assert (told["runId"], told["match"], told["madeBy"]) == (run, "commit", "ship")
    main = git(site.folder, "rev-parse", "main").strip()
    assert [each["commit"] for each in told["pipelineFiles"]] == [main]
    (check,), (approval,) = told["checks"], told["approvals"]
    assert check["passed"] and check["isForThisTree"] and approval["isForThisTree"]
    assert (approval["by"], approval["verifiedBy"]) == ("reviewer", None)
