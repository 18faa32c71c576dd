"""A pipeline with an outsider's text, on real workers."""

import shutil

import pytest

from tests.support.model_server import ModelServer, call

pytestmark = pytest.mark.slow

PLANT = r"""mkdir build; echo planted > build/tool; printf '\0\1\2' > lib.so
echo 'shown.txt ident' > .gitattributes; echo '$Id: visible $' > shown.txt"""
PIPELINE = """
args: {text: {type: string, required: true, untrusted: true}}
steps:
  - id: fix
    spawn: {agent: anthropic, model: sonnet, task: "${args.text}"}
    permissions: sandboxed
  - {id: test, run: ls build/tool lib.so, permissions: sandboxed}
  - {id: ok, gate: Release this?}
  - id: release
    run: find build/tool lib.so shown.txt >> "$STEPS" || true
  - {id: build, run: head -c 9 /dev/zero > own.so}
  - {id: again, gate: Publish it?}
  - {id: publish, run: ls own.so >> "$STEPS"}
"""


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
@pytest.mark.parametrize("place", ["clone", "directory"])
def test_another_worker_moves_what_the_gate_did_not_show(site, prefect, place):
    is_clone = place == "clone"
    site.pipeline(PIPELINE + "deploy: {repository: {branch: main}}\n" * is_clone)
    site.push({".gitignore": "__pycache__\nbuild/\n"})
    with ModelServer() as model:
        model.queue(call("shell", command=PLANT), "Done.")
        first = site.worker(env=model.env())
        site.deploy(*([] if is_clone else ["--directory", site.folder]))
        asked = site.sq("run", "main.yaml", "--deployment", "-p", "text=Fix it", code=2)
    run, changes = asked.json["runId"], asked.json["requiresApproval"]["changes"]
    added = {file["path"]: file["added"] for file in changes["files"]}
    assert added == {".gitattributes": 1, "lib.so": None, "shown.txt": 1}
    assert "+$Id: visible $" in site.sq("runs", "diff", run).stdout

    first.destroy()
    second = site.worker()
    site.resume(run, "--approve", "yes", code=2)
    assert site.steps() == ["shown.txt"]
    moved = {p.name for p in second.folder.glob("**/left-out/**/*") if p.is_file()}
    # A new clone never has the ignored file.
    assert moved == ({"lib.so"} if is_clone else {"lib.so", "tool"})
    assert "which no gate shows" in prefect.logs(run)

    site.resume(run, "--approve", "yes")
    assert site.steps() == ["shown.txt", "own.so"]
