"""What `deploy` works out, and refuses, before it needs a server."""

import pytest
import yaml

from squadron_gen.common.errors import UserError
from squadron_gen.deploy import entries, sources
from squadron_gen.project.programs import Program
from tests.support.hosts import git
from tests.support.project import write_files

STEPS = "name: main\nsteps: [{id: a, run: 'true'}]\n"
WHEEL = "wheels/squadron_gen-1-py3-none-any.whl"


def dry_run(project, *options, code=0, **more):
    args = "deploy", "main.yaml", "--pool=pool", "--dry-run", *options
    done = project.sq(*args, code=code, **more)
    assert not (project / "prefect.yaml").exists()
    return done.stderr if code else yaml.safe_load(done.stdout)["deployments"][0]


def test_a_clone_is_pinned_to_a_pushed_commit_that_has_everything(project):
    root, inner = project.folder, type(project)(project / "sub folder")
    inner.write(STEPS + f"deploy: {{packages: [{WHEEL}, 'a>1'], git: {{token: hub}}}}")
    git(root, "init", "--initial-branch=main")
    git(root, "remote", "add", "origin", "https://me:secret@example.invalid/x.git")

    def commit():
        git(root, "add", "--all")
        git(root, "commit", "--message=Next")

    def as_if_pushed():
        git(root, "update-ref", "refs/remotes/origin/main", "HEAD")

    assert "is missing; run `squadron compile`" in dry_run(inner, code=1)
    commit()
    inner.sq("compile", "main.yaml")
    assert "push it first" in dry_run(inner, code=1)
    as_if_pushed()
    assert "pip wheel" in dry_run(inner, code=1)
    write_files(inner.folder, {WHEEL: "", "wheels/.gitignore": "*"})
    assert "would not have generated/main.py" in dry_run(inner, code=1)
    commit()
    as_if_pushed()
    assert "git ignores it" in dry_run(inner, code=1)
    (inner / "wheels/.gitignore").unlink()
    commit()
    as_if_pushed()

    entry = dry_run(inner)
    assert entry["pull"].pop() == {"squadron_gen.runtime.check_out_pinned_commit": {}}
    needed = {"edition": 2, "release": "0.2"}
    check = {"squadron_gen.deploy.worker_check.require_edition": needed}
    assert entry["pull"].pop(-2) == check
    clone, listing, _, enter = (next(iter(step.values())) for step in entry["pull"])
    assert entry["entrypoint"] == "generated/main.py:main"
    assert clone["repository"] == "https://example.invalid/x.git"
    assert clone["commit_sha"] == git(root, "rev-parse", "HEAD")
    assert clone["access_token"] == "{{ prefect.blocks.secret.hub }}"
    assert f"'./code/sub folder/{WHEEL}' 'a>1'" in listing["script"]
    assert enter == {"directory": "./code/sub folder"}
    fixed = dry_run(inner, "--directory=/srv/app")["pull"][-1]
    assert list(fixed.values()) == [{"directory": "/srv/app"}]

    inner.write(STEPS + "description: Edited")
    assert "is stale" in dry_run(inner, code=1)


@pytest.mark.parametrize("place", ["wheels", "https://example.invalid"])
@pytest.mark.parametrize(("version", "code"), [("0.1.0", 1), ("0.2.0", 0)])
def test_an_earlier_releases_wheel_is_refused(project, place, version, code):
    name = f"squadron_gen-{version}-py3-none-any.whl"
    write_files(project.folder, {f"wheels/{name}": ""})
    project.write(STEPS + f"deploy: {{packages: ['{place}/{name}']}}")
    project.sq("compile", "main.yaml")
    said = dry_run(project, "--directory=/srv/app", code=code)
    assert ("too old" if code else name) in str(said)


@pytest.mark.parametrize(
    ("step", "file", "text"),
    [
        (
            "dispatch: {prompt: Hello, model: mine}",
            "models.toml",
            "[aliases]\nmine = {profile = 'sdk', model = 'claude-x'}",
        ),
        (
            "dispatch: {prompt: Hello, model: sonnet}",
            "models.toml",
            "[aliases]\nsonnet = {profile = 'sdk', model = 'claude-x'}",
        ),
        ("dispatch: {prompt: Hello}", "config.toml", "model.default = 'haiku'"),
        (
            "review: {template: mine, model: haiku}",
            "templates/mine.yaml",
            "{name: mine, system_prompt: Judge., prompt_template: Look.}",
        ),
        (
            "review: {template: code, model: haiku}",
            "templates/code.yaml",
            "{name: code, system_prompt: Judge., prompt_template: Look.}",
        ),
        (
            "summary: {template: mine}",
            "compaction/mine.yaml",
            "instructions: Be brief.",
        ),
        ("compact: {model: haiku}", "compaction/default.yaml", "instructions: Cut."),
    ],
)
def test_what_only_the_home_folder_has_is_refused(project, step, file, text):
    project.env["HOME"] = str(project / "home")
    project.write(text, f"home/.config/squadron/{file}")
    project.write(f"name: main\nsteps:\n  - {step}")
    project.sq("compile", "main.yaml")
    assert "which a worker lacks" in dry_run(project, code=1)


def test_a_managed_pool_needs_a_remote_and_the_runtime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"main.yaml": STEPS})
    program, pool = Program(tmp_path / "main.yaml"), entries.WorkPool(
        "p", entries.MANAGED
    )
    for source, why in [
        (sources.DirectorySource("/srv"), "no folder of yours"),
        (sources.GitSource("url", "abc", ""), "lacks squadron-gen"),
    ]:
        with pytest.raises(UserError, match=why):
            entries.entry(program, tmp_path / "main.py", source, pool)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ("deploy: {packages: [squadron-gen]}", "not on PyPI"),
        ("deploy: {packages: ['Squadron_Gen[dask] >= 1']}", "not on PyPI"),
        ("deploy: {schedule: []}", 'did you mean "schedules"'),
        ("deploy: {schedules: [{cron: '61 * * * *'}]}", "no cron schedule"),
        ("deploy: {schedules: [{timezone: UTC}]}", "takes one of"),
        (
            "deploy: {schedules: [{interval: 5, timezone: Europe/Pariss}]}",
            "Europe/Paris",
        ),
        ("deploy: {schedules: [7], triggers: 7, git: [], args: 7}", "must be a map"),
        ("deploy: {args: {nope: 1}}", 'no argument "nope"'),
        ("args: {n: {type: number}}\ndeploy: {args: {n: many}}", "must be a number"),
        ("params: {n: required}\ndeploy: {triggers: [{expect: [e]}]}", "would lack"),
        ("args: {n: a}\ndeploy: {args: {n: 'a {{ b }}'}}", "would replace {{ b }}"),
        ("deploy: {secrets: {KEY: sk_Live_123}}", "never the secret itself"),
        ("deploy: {secrets: {a-b: block}}", "cannot name an environment variable"),
        ("deploy: {repository: {url: 'https://t@example.invalid/x'}}", "holds a user"),
        ("results: bucket", "TYPE/NAME"),
        ("signers: absent", "cannot read the signers file"),
        ("signers: main.yaml", "line 1 of"),
    ],
)
def test_mistakes_are_found_when_compiling(tmp_path, keys, why):
    write_files(tmp_path, {"main.yaml": STEPS + keys})
    with pytest.raises(UserError, match=r"main\.yaml:\d+:\d+: error") as raised:
        Program(tmp_path / "main.yaml")
    assert why in str(raised.value)


def test_the_module_holds_the_signers_and_not_the_schedule(tmp_path, keys):
    signers = (keys / "signers").read_text()
    text = STEPS + "signers: signers\ndeploy: {schedules: [{interval: 777}]}"
    write_files(tmp_path, {"main.yaml": text, "signers": f"# Who may sign.\n{signers}"})
    program = Program(tmp_path / "main.yaml")
    assert program.namespace["HOSTING"].signers == signers
    assert "777" not in program.module.text
