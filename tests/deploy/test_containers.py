"""The workers' Dockerfile, container pools that cannot work, and workers that are too old."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.containers import check_containers
from squadron_gen.deploy.sources import DirectorySource, GitSource
from squadron_gen.deploy.worker_check import require_edition, this_release
from squadron_gen.project.programs import Program

STEPS = "name: main\nsteps: [{id: a, run: 'true'}]\n"
WHEEL = "my wheels/squadron_gen-1-py3-none-any.whl"
HTTPS, FILE, PATH = (
    GitSource(url, "", "")
    for url in ("https://example.com/a.git", "file:///srv/a.git", "/srv/a.git")
)
OWN_IMAGE = "jobVariables: {image: team/worker}"


def template(default=None, image="{{ image }}"):
    """In the shape of a Kubernetes pool's."""
    manifest = {"spec": {"containers": [{"image": image, "env": "{{ env }}"}]}}
    return {
        "job_configuration": {"job_manifest": manifest},
        "variables": {"properties": {"image": {"default": default}}},
    }


@pytest.mark.parametrize(
    ("kind", "job", "deploy", "source", "why"),
    [
        ("docker", {}, "", HTTPS, "lacks squadron-gen"),
        (
            "ecs:push",
            template("prefecthq/prefect:3-latest"),
            "",
            HTTPS,
            "lacks squadron",
        ),
        ("kubernetes", template(), "packages: [pytest]", HTTPS, "lacks squadron-gen"),
        ("docker", {}, OWN_IMAGE, FILE, "cannot clone file:///srv"),
        ("prefect:managed", {}, "", PATH, "cannot clone /srv"),
        ("docker", {}, "repository: {url: 'file:///a'}", HTTPS, "cannot clone"),
        ("docker", {}, f"packages: [{WHEEL}]", DirectorySource("/app"), "lacks /app"),
        ("process", {}, "", FILE, None),
        ("docker", {}, OWN_IMAGE, HTTPS, None),
        ("docker", {}, OWN_IMAGE, DirectorySource("/app"), None),
        ("kubernetes", template("team/worker"), "", HTTPS, None),
        ("kubernetes", template(image="team/worker"), "", HTTPS, None),
        ("docker", {}, f"packages: [{WHEEL}]", HTTPS, None),
        ("docker", {}, "jobVariables: {image: w, volumes: ['/a:/srv:ro']}", FILE, None),
        (
            "docker",
            {},
            "jobVariables: {env: {EXTRA_PIP_PACKAGES: 'git+https://a.example/squadron-gen'}}",
            HTTPS,
            None,
        ),
    ],
)
def test_a_pool_is_refused_only_if_it_cannot_work(here, kind, job, deploy, source, why):
    here.write(f"{STEPS}deploy: {{{deploy}}}")
    about = "pool", kind, job, Program(here / "main.yaml"), source
    if why:
        with pytest.raises(UserError, match=why):
            check_containers(*about)
    else:
        assert check_containers(*about) is None


@pytest.mark.slow
def test_deploy_asks_the_server_what_kind_a_pool_is(site):
    site.pipeline("steps: [{id: a, run: 'true'}]")
    site.push()
    site.pool(f"{site.name}-docker", "docker")
    said = site.sq(
        "deploy", "main.yaml", "--pool", f"{site.name}-docker", code=1
    ).stderr
    assert (
        f"cannot clone {site.remote}" in said and not (site / "prefect.yaml").exists()
    )


def test_the_image_has_what_the_pipelines_need_and_no_key(here, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key")
    here.write(STEPS, "plain.yaml")
    plain = here.sq("deploy", "plain.yaml", "--dockerfile", "--dry-run").stdout
    assert not any(word in plain for word in ("npm", "node", "bubblewrap", " uv"))
    here.write(f"""
        name: main
        deploy:
          packages: ["{WHEEL}[dask]"]
          environments:
            live: {{jobVariables: {{env: {{OTEL_EXPORTER_OTLP_ENDPOINT: x}}}}}}
        mcp:
          time: {{command: uvx, args: [mcp-server-time]}}
        tools:
          build: {{description: Build it., run: cargo build}}
        steps:
          - {{id: a, spawn: {{task: Do it., agent: codex}}}}
          - id: b
            spawn:
              task: Do it.
              agent: anthropic
              model: sonnet
              permissions: sandboxed
              tools: [time, build]
    """)
    said = here.sq("deploy", "main.yaml", "--dockerfile").stdout
    text = (here / "Dockerfile.squadron").read_text()
    for wanted in "'@openai/codex@>=0.148'", "tini bubblewrap", f'COPY ["{WHEEL}"':
        assert wanted in text
    assert "'squadron-gen[dask,otel] @ file:///tmp/wheels/squadron_gen-1-py3" in text
    assert " uv\n" in text and "the-key" not in text
    for wanted in "First build my wheels/", "need: cargo", "ANTHROPIC_API_KEY":
        assert wanted in said


def test_an_edited_dockerfile_is_not_replaced(here):
    here.write(STEPS)
    for _ in range(2):
        here.sq("deploy", "main.yaml", "--dockerfile")
    here.edit("tini", "tini make", "Dockerfile.squadron")
    assert (
        "has been edited"
        in here.sq("deploy", "main.yaml", "--dockerfile", code=1).stderr
    )
    assert "make" in (here / "Dockerfile.squadron").read_text()


def test_a_worker_of_an_older_release_is_turned_away():
    assert require_edition(2, this_release()) == require_edition(2) == {}
    with pytest.raises(UserError, match="older than the release"):
        require_edition(2, "10.0")
