"""Which pipelines the proof refuses, and at which step."""

import re
from pathlib import Path

import pytest

from squadron_gen.analysis.policy.enforcement import check_untrusted
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.syntax.diagnostics import Report

ISSUE = "{id: issue, issue: {number: $args.number, from: anyone}}"
FIX = '{id: fix, spawn: "Fix ${issue.json.body}"}'
READ = '{id: read, spawn: "Sum up ${issue.json.body}", permissions: read-only}'
TEST = "{id: test, run: make test}"
BOXED = "{id: boxed, run: make test, permissions: sandboxed}"
GATE = "{id: ok, gate: Go on?}"
PR = '{id: pr, pullRequest: {branch: fix, title: "${issue.json.title}"}}'
PR_GATE = "{id: ok, gate: {prompt: Merge?, pullRequest: $pr}}"
MERGE = "{id: merge, merge: $pr}"
KEYED = '{id: keyed, run: make, permissions: sandboxed, env: {KEY: "${env.KEY}"}}'
ONLINE = "{id: online, run: make, permissions: sandboxed, network: [example.com]}"
SORT = """{id: sort, permissions: none, spawn: {task: "${issue.json.body}", schema: {
  type: object, properties: {kind: {enum: [a, b]}, n: {type: integer}, why: {type: string},
  areas: {type: array, items: {enum: [x, y]}}}}}}"""
HEAD = """
name: case
secrets: [KEY]
args:
  number: {type: integer, default: 1}
  go: {type: boolean, default: true}
"""
UNTRUSTED = "  text: {type: string, default: x, untrusted: true}\n"
TOOLS = """tools:
  open: {description: d, run: make}
  asked: {description: d, run: make, confirm: true}
  boxed: {description: d, run: make, permissions: sandboxed}
  keyed: {description: d, run: make, permissions: sandboxed, env: {KEY: "${env.KEY}"}}
  online: {description: d, run: make, permissions: sandboxed, network: [example.com]}
  sending: {description: d, run: make, permissions: sandboxed, confirm: true,
    env: {KEY: "${env.KEY}"}, network: [example.com]}
mcp:
  web: {url: "https://example.com", untrusted: true, confirm: true}
  plain: {url: "https://example.com"}
  local: {command: node, args: [server.js], confirm: true}
"""
CHILDREN = {
    "act.yaml": 'args: {t: ""}\nsteps: [{id: act, spawn: "${args.t}", permissions: full}]',
    "edit.yaml": 'args: {t: ""}\nsteps: [{id: edit, spawn: "${args.t}"}]',
    "online.yaml": f'args: {{t: ""}}\nsteps: [{ONLINE[:-1]}, env: {{A: "${{args.t}}"}}}}]',
    "build.yaml": "steps: [{id: build, run: make}]",
    "ask.yaml": 'args: {t: ""}\nsteps: [{id: ask, gate: "Use ${args.t}?"}]',
    "sort.yaml": 'args: {t: ""}\nsteps: ['
    + SORT.replace("issue.json.body", "args.t")
    + "]",
    "late.yaml": 'args: {t: ""}\nsteps: [{id: a, run: ls}]\nfinally: [{id: b, spawn: "${args.t}"}]',
}


def full(value):
    return f"{{id: act, permissions: full, spawn: '{value}'}}"


def using(*tools, more=""):
    granted = ", ".join(tools)
    return f'{{id: fix, spawn: {{task: "${{issue.json.body}}", tools: [{granted}]{more}}}}}'


def with_keys(step, keys):
    return f"{step[:-1]}, {keys}}}"


def call(file, value="issue.json.body"):
    args = f", args: {{t: ${value}}}" if value else ""
    return f"{{id: sub, pipeline: {{file: {file}{args}}}}}"


def items(*steps, keys=""):
    return f"{{id: each, loop: {{over: [1, 2], steps: [{', '.join(steps)}]{keys}}}}}"


def rounds(*steps, keys="until: action.success"):
    return f"{{id: rounds, loop: {{max: 3, {keys}, steps: [{', '.join(steps)}]}}}}"


def beside(one, other, keys=""):
    return f"{{id: both, parallel: {{branches: {{a: [{one}], b: [{other}]}}{keys}}}}}"


def run(command, keys=""):
    return f"{{id: cmd, run: '{command}'{keys}}}"


WORKTREE = ", isolate: worktree"
UNMERGED = ", isolate: {merge: false}"
SHOWS_BODY = '{id: ok, gate: {prompt: Use this?, preview: "${issue.json.body}"}}'
GOES_ON = "{id: ok, gate: {prompt: Go on?, onReject: continue}}"
IF_GO = "when: $args.go"
PHASE = "{id: work, implement: {phase: 6, slice: '1', permissions: edit}}"
ASKING = "{id: ask, permissions: none, spawn: {task: Build., tools: [asked]}}"
TALK = '{id: talk, permissions: none, dispatch: {prompt: "${issue.json.body}"}}'
GO_ON = "{id: act, permissions: full, dispatch: {prompt: Go on.}}"

# By name: the step that is refused with a word of the message, or None; and the steps.
# Each pipeline starts with ISSUE. A text with a line break in it goes above `steps`.
# fmt: off
CASES = {
    # Agents
    "a prompt": (None, READ),
    "a full shell": ("act: full shell", full("${issue.json.title}")),
    "a full shell, by input": ("act: full shell", with_keys(full("Go"), "input: $issue")),
    "an inherited full shell": ("fix: full shell", "permissions: full\n", FIX),
    "a full shell with no text": (None, full("Tidy #${issue.json.number} ${issue.status}")),
    "a reply": ("act: full shell", READ, full("${read.output}")),
    "an error": ("act: full shell", SORT, full("${sort.error}")),
    "a filter": ("act: full shell", full("${issue.json.body | lines | first}")),
    "a length": (None, full("${issue.json.body | length}")),
    "a condition": (None, with_keys(TEST, "when: '$issue.json.title == x'")),
    "a tool": ("fix: neither sandboxed", TOOLS, using("open")),
    "a server": ("fix: not confirmed", TOOLS, using("plain")),
    "safe tools": (None, TOOLS, using("asked", "boxed", "web", "ask")),
    "a server among the edits": ("fix: may start from", TOOLS, using("local")),
    "that server for a reader": (None, TOOLS, using("local", more=", permissions: none")),
    "a tool that writes": ("test: outside", TOOLS, using("boxed", more=", permissions: none"), TEST),
    "an untrusted server": ("test: outside", TOOLS, "{id: a, spawn: {task: Look., tools: [web]}}", TEST),
    "a conversation": ("act: full shell", TALK, GATE, GO_ON),
    "another conversation": (None, TALK, beside(GO_ON, BOXED)),
    "a summary of it": ("act: full shell", TALK, "{id: s, summary: {}}", full("${s.output}")),
    "a review's file": ("act: full shell", FIX, "{id: r, review: {template: code}}", GATE, full("Go")),
    "a review, and then a command": (None, FIX, "{id: r, review: {template: code}}", GATE, TEST),
    # Schemas
    "an enum and a number": (None, SORT, full("${sort.json.kind} ${sort.json.n} ${sort.json.areas}")),
    "a string beside them": ("act: full shell", SORT, full("${sort.json.why}")),
    "the whole output": ("act: full shell", SORT, full("${sort.json}")),
    "the reply around it": ("act: full shell", SORT, full("${sort.stdout}")),
    "an enum as items": (None, SORT, "{id: l, loop: {over: $sort.json.areas, steps: [{id: a, run: ls, cwd: '${item}'}]}}"),
    "text as items": ("a: its cwd", "{id: l, loop: {over: $issue.json.comments, steps: [{id: a, run: ls, cwd: '${item.body}'}]}}"),
    "a part of a transform": (None, SORT, "{id: t, transform: {k: $sort.json.kind, w: $sort.json.why}}", full("${t.json.k}")),
    "its other part": ("act: full shell", SORT, "{id: t, transform: {k: $sort.json.kind, w: $sort.json.why}}", full("${t.json.w}")),
    # Values in commands and settings
    "plain text": (None, run("./notify ${issue.json.title}", ", input: $issue"), TEST),
    "a command's output": ("act: full shell", run("echo ${issue.json.title}"), full("${cmd}")),
    "a function's result": ("act: full shell", "{id: py, python: {call: 'json:dumps', args: {obj: $issue}}}", full("${py}")),
    "raw": ("cmd: shell code", run("echo ${issue.json.title | raw}", ", permissions: sandboxed")),
    "a program's name": ("cmd: as code", run("${issue.json.title} --now")),
    "an interpreter's code": ("cmd: as code", run("python -c ${issue.json.body}")),
    "an interpreter's input": ("cmd: as code", run("sh", ", input: $issue.json.body")),
    "an interpreter's argument": (None, run("python tell.py ${issue.json.body}")),
    "code in the sandbox": ("test: outside", run("python -c ${issue.json.body}", ", permissions: sandboxed"), TEST),
    "code after an option's value": ("cmd: as code", run("python -W ignore -c ${issue.json.body}")),
    "a script's own option": (None, run("python tell.py -c ${issue.json.body}; python -m tell -e ${issue.json.body}")),
    "code in a variable": ("cmd: as code", run('x=${issue.json.body}; sh -c "$x"')),
    "text in a variable": (None, run('x=${issue.json.body}; ./tell "$x"')),
    "a filter's program": ("cmd: as code", run("sed s/a/${issue.json.body}/ a.md")),
    "a filter's value": (None, run("awk -v t=${issue.json.body} 1 a.md")),
    "a package's name": ("cmd: as code", run("python -m pip install ${issue.json.title}")),
    "the name of a file to write": ("cmd: of that name", run("echo hi > notes/${issue.json.title}.md")),
    "a quotation": (None, run('echo "> ${issue.json.body}" | ./tell'), TEST),
    "a redirection in an inner script": ("test: outside", run('sh -c "cat > a.py"', ", input: $issue"), TEST),
    "stored as code": ("test: outside", run("echo ${issue.json.body} > Makefile"), TEST),
    "stored and run at once": ("cmd: has written", run("echo ${issue.json.body} > a.sh; sh a.sh")),
    "applied as a patch": ("test: outside", READ, run("git apply", ", input: $read.stdout"), TEST),
    "stored as a document": (None, run("echo ${issue.json.body} > issue.md 2>&1"), TEST),
    "a document for an agent": ("act: full shell", run("echo ${issue.json.body} | tee issue.md"), full("Go")),
    "cwd": ("cmd: its cwd", run("ls", ", cwd: '${issue.json.title}'")),
    "env": ("cmd: its env", run("ls", ", env: {A: '${issue.json.title}'}")),
    "a container's env": ("each: its env", with_keys(items(BOXED), "env: {A: '${issue.json.title}'}")),
    "a model": ("a: its model", "{id: a, spawn: {task: Go, model: '${issue.json.title}'}}"),
    "a file's name": ("r: its input", "{id: r, review: {template: code, input: '${issue.json.title}'}}"),
    "a branch's name": ("pr: its branch", "{id: pr, pullRequest: {branch: '${issue.json.title}', title: t}}"),
    "an argument": ("act: full shell", UNTRUSTED, full("${args.text}")),
    "all the arguments": ("act: full shell", UNTRUSTED, full("${args}")),
    "the pipeline's env": (": pipeline's env", UNTRUSTED + "env: {A: '${args.text}'}\n", BOXED),
    "an untrusted step": ("act: full shell", run("./fetch", ", untrusted: true"), full("${cmd}")),
    "an untrusted step that nothing reads": (None, run("./fetch", ", untrusted: true"), full("Go"), TEST),
    "an untrusted download": ("test: outside", run("curl -sSo x.py example.com", ", untrusted: true"), TEST),
    "the run's error": ("act: full shell", f"finally: [{full('${run.error}')}]\n", READ),
    # Gates that show a value
    "a shown value": (None, SHOWS_BODY, full("${issue.json.body}")),
    "another value": ("act: full shell", SHOWS_BODY, full("${issue.json.title}")),
    "a value that is cut": ("act: full shell", SHOWS_BODY.replace("body}", "body | truncate(9)}"), full("${issue.json.body}")),
    "a gate that shows nothing": ("act: full shell", GATE, full("${issue.json.body}")),
    "a reply from before the gate": ("act: full shell", READ, SHOWS_BODY, full("${read.output}")),
    "a shown argument": (None, UNTRUSTED, "{id: ok, gate: 'Use ${args.text}?'}", full("${args.text}")),
    "an argument that is shown too late": ("act: full shell", UNTRUSTED, full("${args.text}"), "{id: ok, gate: 'Use ${args.text}?'}"),
    "the approver's words": (None, SHOWS_BODY, full("${ok.comment}")),
    "an outsider's answer": ("act: full shell", with_keys(GATE, "untrusted: true"), full("${ok.comment}")),
    "shown in a sub-pipeline": (None, call("ask.yaml"), full("${issue.json.body}")),
    "a new reply after the yes": ("act: full shell", full("${read.output}"), READ, "{id: ok, gate: '${read.output}', restart: {step: act, when: '!$ok.approved'}}"),
    # Edits
    "a command on the edits": ("test: outside", FIX, TEST),
    "a function on them": ("py: outside", FIX, "{id: py, python: {call: 'json:dumps', args: {obj: 1}}}"),
    "a poll on them": ("poll: outside", FIX, "{id: poll, wait: {until: make}}"),
    "an agent on them": ("act: full shell", FIX, full("Tidy")),
    "the sandbox on them": (None, FIX, BOXED),
    "what the sandbox prints": ("act: full shell", FIX, BOXED, GATE, full("${boxed.stdout}")),
    "a command before them": (None, TEST, FIX),
    "a gate": (None, FIX, GATE, TEST, full("Tidy")),
    "a gate before them": ("test: outside", GATE, FIX, TEST),
    "a gate that approves itself": ("test: outside", FIX, "{id: ok, gate: true}", TEST),
    "a gate whose no goes on": ("test: outside", FIX, GOES_ON, TEST),
    "that gate, when it is read": (None, FIX, GOES_ON, with_keys(TEST, "when: $ok.approved")),
    "a step after a no": ("test: outside", FIX, GATE, with_keys(TEST, "when: '!$ok.approved'")),
    "a gate that can be skipped": ("test: outside", FIX, with_keys(GATE, IF_GO), TEST),
    "skipped with the command": (None, FIX, with_keys(GATE, IF_GO), with_keys(TEST, IF_GO)),
    "skipped with the agent": (None, with_keys(FIX, IF_GO), with_keys(GATE, IF_GO), TEST),
    "a gate in another checkout": ("test: outside", with_keys(FIX, "cwd: ../other"), GATE, TEST),
    "a gate above the folder": (None, with_keys(FIX, "cwd: web"), GATE, TEST),
    "a gate above a clone": ("test: outside", run("git clone x web"), with_keys(FIX, "cwd: web"), GATE, TEST),
    "finally": ("test: outside", f"finally: [{TEST}]\n", FIX, GATE),
    "a restart": ("test: outside", TEST, with_keys(FIX, "restart: test")),
    "a restart after a yes": (None, TEST, FIX, GATE, with_keys(BOXED, "restart: test")),
    "a restart after a no": ("test: outside", TEST, FIX, with_keys(GATE, "restart: {step: test, when: '!$ok.approved'}")),
    "restarts that overlap": ("test: outside", TEST, with_keys(BOXED, "restart: test"), with_keys(FIX, "restart: boxed")),
    "a later round": ("test: outside", rounds(TEST, FIX)),
    "rounds that each ask": (None, rounds(TEST, FIX, GATE)),
    "a later item": ("test: outside", items(TEST, FIX, GATE)),
    "after a rejected item": ("test: outside", items(FIX, GATE), TEST),
    "a retried container": ("test: outside", with_keys(beside(f"{TEST}, {FIX}", BOXED), "retry: 2")),
    "a failed container": ("test: outside", with_keys(beside(f"{FIX}, {GATE}", READ), "onError: continue"), TEST),
    "a branch beside it": ("test: outside", beside(f"{FIX}, {GATE}", TEST)),
    "a confirmed tool beside it": ("ask: confirms", TOOLS, beside(FIX, ASKING)),
    "that tool in an item beside it": ("fix: confirms", TOOLS, items(using("asked"), keys=", maxConcurrent: 2")),
    "that tool in an item after it": (None, TOOLS, items(using("asked"))),
    "that tool beside a reader": (None, TOOLS, beside(using("asked"), READ)),
    "that tool in its own worktree": (None, TOOLS, beside(f"{FIX}, {GATE}", ASKING, WORKTREE)),
    "a confirmed secret beside it": ("ask: confirms", TOOLS, beside(FIX, ASKING.replace("asked", "sending"))),
    "a confirmed web server beside it": (None, TOOLS, beside(FIX, ASKING.replace("asked", "web"))),
    "a phase's checkpoint beside it": ("work: hooks", beside(FIX, PHASE.replace("edit", "edit, checkpoint: always"))),
    "a branch in its own worktree": (None, beside(f"{FIX}, {GATE}", TEST, WORKTREE)),
    "items in worktrees": (None, items(TEST, FIX, GATE, keys=WORKTREE), run("make")),
    "a group": ("test: outside", f"{{id: g, steps: [{FIX}]}}", TEST),
    "a group in a worktree": (None, f"{{id: g, isolate: worktree, steps: [{FIX}, {GATE}]}}", TEST),
    "a group's branch": ("g: its isolate", f"{{id: g, isolate: {{branch: '${{issue.json.title}}'}}, steps: [{BOXED}]}}"),
    "a stop": ("test: outside", f"finally: [{with_keys(TEST, 'when: $run.status == completed')}]\n", FIX, f"{{id: end, stop: Done, {IF_GO}}}", GATE.replace("Go on?", "{prompt: Go, onReject: fail}")),
    "a failure's message": ("act: full shell", f"finally: [{full('${run.error}')}]\n", "{id: end, fail: '${issue.json.title}'}"),
    "flagged items": ("act: full shell", items(READ, keys=", onItemError: continue"), full("${each.flagged}")),
    "their number": (None, items(READ, keys=", onItemError: continue"), full("${each.flagged.length}")),
    "a filter that picks": ("act: full shell", full('${issue.json.comments | map("body")}')),
    "a sub-pipeline's agent": ("act: full shell", call("act.yaml")),
    "a sub-pipeline's edits": ("test: outside", call("edit.yaml"), TEST),
    "those, and a gate": (None, call("edit.yaml"), GATE, TEST),
    "the edits of its finally": ("test: outside", call("late.yaml"), TEST),
    "a sub-pipeline's command": ("build: outside", FIX, call("build.yaml", "")),
    "a sub-pipeline's enum": (None, call("sort.yaml"), full("${sub.json.kind}")),
    "a sub-pipeline's text": ("act: full shell", call("sort.yaml"), full("${sub.json.why}")),
    "an unknown file": ("sub: only at run time", FIX, call("'${args.number}.yaml'", "")),
    "an unknown file before them": (None, call("'${args.number}.yaml'", ""), FIX),
    "a protected path": ("fix: workflows", with_keys(FIX, "writes: ['.github/workflows/**']")),
    "packages for the edits": (None, FIX, with_keys(ONLINE, "writes: .venv/**"), BOXED, PR),
    "an agent in the environment": ("fix: .venv", with_keys(FIX, "writes: .venv/**")),
    # What our own steps run
    "a check that runs again": ("test: runs again", with_keys(TEST, "check: true"), FIX, GATE),
    "a sandboxed check": (None, with_keys(BOXED, "check: true"), FIX, GATE),
    "a check that restarts if it fails": (None, FIX, GATE, with_keys(TEST, "check: true, onError: continue, restart: {step: fix, when: '$test.status == failed'}")),
    "a commit": ("save: hooks", FIX, "{id: save, commit: Fix}"),
    "a commit after a gate": (None, FIX, GATE, "{id: save, commit: '${issue.json.title}'}"),
    "a round's commit": ("rounds: hooks", rounds(FIX, keys="until: action.success, commit_each_iteration: true")),
    "that, after a gate": (None, rounds(FIX, GATE, keys="until: action.success, commit_each_iteration: true")),
    "a phase's commit": ("work: hooks", FIX, PHASE),
    "a phase that always asks": (None, FIX, PHASE.replace("edit", "edit, checkpoint: always"), TEST),
    "a worktree's merge": ("each: hooks", items(FIX, keys=WORKTREE)),
    "a worktree's pull request": (None, items(FIX, BOXED, PR, keys=UNMERGED)),
    "edits after that": ("each: pushes", items(FIX, PR, BOXED, keys=UNMERGED)),
    "one that may be skipped": ("each: pushes", items(FIX, with_keys(PR, IF_GO), keys=UNMERGED)),
    "one that is merged too": ("each: hooks", items(FIX, PR, keys=WORKTREE)),
    "one that says so": ("each: hooks", items(FIX, PR, keys=", isolate: {merge: true}")),
    "a worktree's setup": ("each: setup", items(FIX, GATE, keys=", isolate: {setup: make}")),
    "a worker's setup": ("fix: deploy.setup", "deploy: {setup: [make]}\n", FIX),
    # Secrets and networks
    "a secret": (None, FIX, KEYED),
    "a network": (None, FIX, ONLINE),
    "both": ("keyed: has both", FIX, with_keys(KEYED, "network: [example.com]")),
    "both, after a gate": (None, FIX, GATE, with_keys(KEYED, "network: [example.com]")),
    "both, for plain text": (None, with_keys(KEYED, "network: [example.com], input: $issue")),
    "a secret under another name": ("online: secret NPM_TOKEN", FIX, call("online.yaml", "env.NPM_TOKEN")),
    "a secret in a transform": ("online: secret NPM_TOKEN", "{id: t, transform: {k: $env.NPM_TOKEN}}", FIX, with_keys(ONLINE, "env: {A: '${t.json.k}'}")),
    "an argument that is no secret": (None, FIX, call("online.yaml", "args.number")),
    "a number of tokens": (None, FIX, with_keys(ONLINE, "env: {MAX_TOKENS: '${env.MAX_TOKENS}'}")),
    "that number in the task": (None, "{id: a, spawn: {task: '${env.MAX_TOKENS} ${issue}', permissions: sandboxed, network: [example.com]}}"),
    "a list of tokens": ("online: secret API_TOKENS", FIX, with_keys(ONLINE, "env: {API_TOKENS: '${env.API_TOKENS}'}")),
    "one after the other": ("online: can find KEY", FIX, KEYED, ONLINE),
    "the network first": (None, FIX, ONLINE, KEYED),
    "the network first, as a check": ("online: can find KEY", FIX, with_keys(ONLINE, "check: true"), KEYED),
    "one in each tool": ("fix: has both", TOOLS, using("keyed", "online")),
    "a secret in the task": ("a: has both", "{id: a, spawn: {task: '${env.KEY} ${issue}', permissions: sandboxed, network: [example.com]}}"),
    # Pushes, merges and pull requests
    "a push": ("cmd: pushes with no gate", FIX, run("git push")),
    "a sandboxed push": ("cmd: pushes with no gate", FIX, run("git push", ", permissions: sandboxed")),
    "a push of a value": ("cmd: pushes with no gate", run("git commit -m ${issue.json.title}; git push")),
    "a push after a gate": (None, FIX, GATE, run("git commit -am ${issue.json.title}; git push")),
    "a pull request": (None, FIX, BOXED, PR, "{id: tell, comment: {pullRequest: $pr, body: '${fix}'}}"),
    "a merge": ("merge: no gate", FIX, PR, MERGE),
    "a gate on the pull request": (None, FIX, PR, PR_GATE, MERGE, TEST),
    "a gate before the pull request": (None, FIX, GATE, PR, MERGE),
    "a gate between them": (None, FIX, PR, GATE, MERGE),
    "a gate before the work": ("merge: no gate has shown", GATE, FIX, PR, MERGE),
    "edits that it lacks": ("test: outside", FIX, PR, BOXED, PR_GATE, MERGE, TEST),
    "a gate on other files": ("merge: no gate has shown", FIX, PR, BOXED, GATE, MERGE),
    "an outsider's pull request": ("merge: no gate has shown", GATE, "{id: merge, merge: $issue}"),
    "that, with a gate on it": (None, PR_GATE.replace("$pr", "$issue"), "{id: merge, merge: $issue}"),
    "its checkout": ("test: outside", run("gh pr checkout ${args.number}"), TEST),
    "its checkout by git": ("test: outside", "{id: f, run: git fetch origin pull/1/head:theirs}", run("git switch theirs"), TEST),
    "its commit": ("test: outside", run("git checkout ${issue.json.commit}"), TEST),
    "its checkout and its tests": ("cmd: has written", run("gh pr checkout 1 && make")),
    "its checkout, and the sandbox": (None, run("gh pr checkout 1"), BOXED, READ),
    "a worktree of it": ("test: outside", "{id: f, run: git fetch origin pull/1/head:theirs}", items(GATE, TEST, keys=", isolate: {from: theirs}")),
    "a new branch": (None, run("git checkout -b fix/${issue.json.number}"), TEST),
    "its text by gh": ("act: full shell", run("gh issue view ${args.number}"), full("${cmd}")),
    # Trust
    "a trusted path": (None, FIX, with_keys(TEST, "trusts: issue")),
    "the next path": ("cmd: outside", FIX, with_keys(TEST, "trusts: issue"), run("make")),
    "another source": ("act: full shell", UNTRUSTED, with_keys(full("${args.text} ${issue}"), "trusts: [issue]")),
}
# fmt: on


def errors_of(folder, text):
    for name, child in CHILDREN.items():
        (folder / name).write_text(f"name: child\n{child}\n")
    (path := folder / "case.yaml").write_text(text)
    pipeline = load_pipeline(path, report := Report())
    assert pipeline, "\n".join(each.render() for each in report.sorted())
    check_untrusted(pipeline, report)
    return [each for each in report.sorted() if each.severity == "error"]


def written(*parts):
    keys = "".join(part for part in parts if part.endswith("\n"))
    steps = "".join(f"  - {part}\n" for part in parts if not part.endswith("\n"))
    return f"{HEAD}{keys}steps:\n{steps}"


@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    expected, *parts = CASES[name]
    messages = [each.message for each in errors_of(tmp_path, written(ISSUE, *parts))]
    if expected is None:
        assert messages == []
    else:
        step, word = expected.split(": ")
        pattern = f'can reach "{step}", .*{word}' if step else word
        assert any(re.search(pattern, each) for each in messages), messages


def test_the_error_has_the_path_and_the_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (error,) = errors_of(Path(), written(ISSUE, FIX, TEST))
    assert error.render().splitlines() == [
        'case.yaml:10:10: error: text from "issue" can reach "test", which runs outside the sandbox',
        "   10 |   - {id: test, run: make test}",
        "      |          ^^^^",
        '      issue -> the task of "fix" -> the files that "fix" writes -> test',
        '      = add "permissions: sandboxed" to "test", or put a gate before it',
    ]


def test_a_trigger_from_anyone_opens_every_issue_step(tmp_path):
    steps = "{id: issue, issue: $args.number}", FIX, TEST
    trigger = "deploy: {triggers: [{forge: comment, command: /fix%s}]}\n"
    assert not errors_of(tmp_path, written(trigger % "", *steps))
    (error,) = errors_of(tmp_path, written(trigger % ", from: anyone", *steps))
    assert error.message.startswith('text from "issue" can reach "test"')


def test_event_plugins_run_on_the_edits(tmp_path):
    (folder := tmp_path / "project-documents" / "user").mkdir(parents=True)
    (folder / "events.yaml").write_text("plugins: [checks.notes]\n")
    assert not errors_of(tmp_path, written(ISSUE, READ))
    (error,) = errors_of(tmp_path, written(ISSUE, FIX))
    assert "the plugins of events.yaml" in error.message


def test_trust_in_no_source_draws_a_warning(tmp_path):
    (path := tmp_path / "case.yaml").write_text(
        written(ISSUE, with_keys(TEST, "trusts: isue"))
    )
    check_untrusted(load_pipeline(path, report := Report()), report)
    assert [each.hint for each in report.sorted()] == ['did you mean "issue"?']
