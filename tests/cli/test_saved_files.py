"""Test files, settings and manifests as Windows and other editors save them."""

from typing import NamedTuple

import pytest

PIPELINE = "name: a\nsteps: [{id: b, run: echo café}]"


class Sample(NamedTuple):
    name: str
    text: str
    command: str
    # What the command prints if it has understood the file.
    shows: str


SAMPLES = {
    "test": Sample(
        "essai à.test.yaml",
        "pipeline: tâche 一.yml\ntests:\n  - name: 测试\n    assert:\n      steps:\n"
        "        b:\n          command: |\n            echo café\n",
        "test",
        "✓ 测试",
    ),
    "models": Sample(
        "hôme/.config/squadron/models.toml",
        '# Mine\n[aliases.mine]\nprofile = "local"\nmodel = "modèle"\n',
        "models",
        "modèle",
    ),
    "settings": Sample(
        ".squadron.toml",
        '[compact]\ninstructions = """\nUn café.\nBref."""\n',
        "config get compact.instructions",
        "Un café.\nBref.\n",
    ),
    "events": Sample(
        "project-documents/user/events.yaml",
        "# Vérifié\ndisable:\n  - squadron.frontmatter-gate\n",
        "events list",
        "commit:\n  squadron.review-verdict-gate",
    ),
}
every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@pytest.fixture
def says(here, monkeypatch):
    (folder := here / "projet é 一").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder / "hôme"))
    (folder / "tâche 一.yml").write_text(PIPELINE, encoding="utf-8")

    def says(sample, encoding="utf-8", newline="\n", code=0):
        (path := folder / sample.name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sample.text, encoding, "replace", newline)
        done = here.sq(*sample.command.split(), code=code)
        return done.stdout + done.stderr

    return says


@every_sample
def test_a_byte_order_mark_and_crlf_change_nothing(says, sample):
    assert sample.shows in (clean := says(sample))
    assert says(sample, "utf-8-sig") == clean
    assert says(sample, newline="\r\n") == clean


@every_sample
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_by_name(says, sample, encoding):
    assert f"{sample.name} is not UTF-8 text" in says(sample, encoding, code=1)


@pytest.mark.parametrize("kind", ["test", "events"])
def test_yml_is_read_as_yaml_is(says, kind):
    sample = SAMPLES[kind]
    renamed = sample._replace(name=sample.name.replace(".yaml", ".yml"))
    assert sample.shows in says(renamed)


@pytest.mark.parametrize(
    "name", ["UP.YAML", "l'été 一.yml", "a\u2028b.yaml", "noqa.yaml"]
)
def test_a_compiled_pipeline_is_found_again_whatever_its_name(here, name):
    here.write(PIPELINE, name)
    here.sq("compile", name)
    here.sq("compile", "--check")
    here.commit()
    here.write(PIPELINE.replace("echo", "drink"), name)
    report = here.sq("diff").stdout
    assert "**Command changed**" in report and "Not compared" not in report
