"""`deploy` names the project's files that a worker's clone would lack."""

import pytest
import yaml

from tests.support.hosts import git
from tests.support.project import write_files

USER = "project-documents/user"
TEMPLATE = "{name: mine, system_prompt: Judge., prompt_template: Look.}"
REVIEW = "steps: [review: {template: mine, model: haiku}]"
COMMAND = "steps: [{id: a, run: 'true'}]"
KID = f"name: kid\n{COMMAND}"
LATE = "args: {kid: a}\nsteps: [{id: k, pipeline: 'flows/${args.kid}.yaml'}]"


def push(project, *but):
    git(project.folder, "add", "--all", "--", ".", *(f":!{name}" for name in but))
    git(project.folder, "commit", "--allow-empty", "--message=Next")
    git(project.folder, "update-ref", "refs/remotes/origin/main", "HEAD")


def prepare(project, text, files):
    """Everything is pushed but the first of `files`, which is returned."""
    write_files(project.folder, {"main.yaml": f"name: main\n{text}", **files})
    git(project.folder, "init", "--initial-branch=main")
    git(project.folder, "remote", "add", "origin", "https://example.invalid/x.git")
    project.sq("compile", "main.yaml")
    push(project, first := next(iter(files)))
    return first


def deploy(project, *options, code=0):
    args = "main.yaml", "--pool=pool", "--dry-run", *options
    return project.sq("deploy", *args, code=code)


NEEDED = {
    "module of a python step": (
        "steps: [{id: a, python: 'tools.ask:build'}]",
        {"src/tools/ask.py": "def build(): pass"},
    ),
    "review template": (REVIEW, {f"{USER}/templates/é [1].yml": TEMPLATE}),
    "template over a built-in one": (
        REVIEW.replace("mine", "code"),
        {f"{USER}/templates/code.yaml": TEMPLATE.replace("mine", "code")},
    ),
    "template of a schedule": (
        "params: {t: code}\ndeploy: {schedules: [{interval: 60, args: {t: mine}}]}\n"
        + REVIEW.replace("mine", "'{t}'"),
        {f"{USER}/templates/mine.yaml": TEMPLATE},
    ),
    "template in another folder": (
        f"cwd: inner\n{REVIEW}",
        {f"inner/{USER}/templates/mine.yaml": TEMPLATE},
    ),
    "prompt builder": (
        REVIEW,
        {
            "tools/ask.py": "",
            f"{USER}/templates/mine.yaml": TEMPLATE.replace(
                "prompt_template: Look.", "prompt_builder: tools.ask.build"
            ),
        },
    ),
    "summary template": (
        "steps: [summary: {template: brief}]",
        {f"{USER}/compaction/brief.yaml": "instructions: Be brief."},
    ),
    "template of a setting": (
        "steps: [compact: {model: haiku}]",
        {
            f"{USER}/compaction/brief.yaml": "instructions: Be brief.",
            ".squadron.toml": "compact.template = 'brief'",
        },
    ),
    "settings": (
        "steps: [dispatch: {prompt: Go}]",
        {".squadron.toml": "default_model = 'haiku'"},
    ),
    "rules": (
        REVIEW.replace("mine", "code"),
        {"law/review.md": "Be kind.", ".squadron.toml": "rules_dir = 'law'"},
    ),
    "fragment": (
        "steps: [dispatch: {prompt: Go, model: haiku, pre_emption_fragment: f.md}]",
        {"f.md": "Mind the gap."},
    ),
    "manifest": (COMMAND, {f"{USER}/events.yml": "plugins: []"}),
    "plugin": (
        COMMAND,
        {"checks/notes.py": "", f"{USER}/events.yaml": "plugins: [checks.notes]"},
    ),
    "late sub-pipeline": (LATE, {"flows/a.yaml": KID}),
    "what that calls": (
        LATE,
        {
            "b.yaml": KID,
            "flows/a.yaml": "name: a\nsteps: [{id: b, pipeline: ../b.yaml}]",
        },
    ),
    "what that reviews by": (
        LATE,
        {f"{USER}/templates/mine.yaml": TEMPLATE, "flows/a.yaml": REVIEW},
    ),
}


@pytest.mark.parametrize(("text", "files"), NEEDED.values(), ids=NEEDED)
def test_what_a_worker_needs_must_be_committed(project, text, files):
    name = prepare(project, text, files)
    assert f"would not have {name} as it is" in deploy(project, code=1).stderr
    push(project)
    assert "worker's clone" not in deploy(project).stderr


def test_an_edit_or_a_link_counts_and_an_unused_draft_does_not(project):
    files = {f"{USER}/templates/draft.yaml": "name: draft", "shared.yaml": TEMPLATE}
    draft = prepare(project, REVIEW, files)
    (project / (link := f"{USER}/templates/mine.yaml")).symlink_to(
        "../../../shared.yaml"
    )
    assert f"would not have {link} " in deploy(project, code=1).stderr
    push(project, draft)
    assert deploy(project).stderr.startswith('Plan:\n  create  main, on "pool"\n')
    project.write(TEMPLATE.replace("Look", "Stare"), "shared.yaml")
    assert "would not have shared.yaml " in deploy(project, code=1).stderr
    deploy(project, "--directory=/srv/app")


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("steps: [{id: a, run: 'sh \"bin/go.sh\"; true'}]", {"bin/go.sh": ""}),
        (
            "steps: [review: {template: code, model: haiku, against: spec.md}]",
            {"spec.md": ""},
        ),
        (LATE, {"flows/b.yaml": KID, "flows/a.yaml": KID}),
        (
            "params: {t: required}\n" + REVIEW.replace("mine", "'{t}'"),
            {f"{USER}/templates/mine.yaml": TEMPLATE},
        ),
    ],
)
def test_what_a_run_may_read_draws_a_warning_unless_ignored(project, text, files):
    name = prepare(project, text, files)
    assert f"warning: a run may read {name}," in deploy(project).stderr
    project.write(name, ".gitignore")
    assert "may read" not in deploy(project).stderr


def test_another_repository_has_its_own_templates(project):
    elsewhere = "deploy: {repository: {url: 'https://example.invalid/y.git'}}"
    prepare(project, f"{elsewhere}\n{REVIEW}", {f"{USER}/templates/a.yaml": TEMPLATE})
    assert deploy(project).stderr.startswith('Plan:\n  create  main, on "pool"\n')


def test_a_worker_is_told_where_late_files_start_whatever_is_named(project):
    text = LATE.replace("kid", "pipeline_file")
    itself = f"name: again\n{text.replace('flows/', '')}"
    prepare(project, text, {"notes": "", "flows/a.yaml": itself})
    (entry,) = yaml.safe_load(deploy(project).stdout)["deployments"]
    assert entry["work_pool"]["job_variables"]["env"]["SQUADRON_SOURCE"] == "main.yaml"


def test_a_repository_that_a_step_clones_is_not_this_ones_to_commit(project):
    files = {"app/.squadron.toml": "rules_dir = 'r'", "app/r/a.md": "Be kind."}
    steps = "steps: [{cwd: app, review: {template: code, model: haiku}}]"
    prepare(project, steps, {"README": "", ".gitignore": "app", **files})
    assert "app/r/a.md" in deploy(project, code=1).stderr
    git(project / "app", "init")
    assert "app/" not in deploy(project).stderr


def test_the_files_of_a_submodule_are_only_warned_of(project):
    files = {"app/.squadron.toml": "rules_dir = 'r'", "app/r/a.md": "Be kind."}
    steps = "steps: [{cwd: app, review: {template: code, model: haiku}}]"
    prepare(project, steps, {"README": "", ".gitignore": "app", **files})
    for command in ["init"], ["add", "."], ["commit", "-m", "Add rules"]:
        git(project / "app", *command)
    (project / ".gitignore").write_text("")
    git(project.folder, "submodule", "add", "./app", "app")
    push(project)
    assert "a run may read app/r/a.md" in deploy(project).stderr
