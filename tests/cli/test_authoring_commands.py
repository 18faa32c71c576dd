"""The project's pipelines, diagnostics' formats, viz, dev, init and the small commands."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from squadron_gen.cli.commands.init import TEMPLATES
from tests.support.project import SQUADRON, eventually

ONE = "name: one\nsteps: [{id: a, run: echo 1}]\n"


def test_with_no_file_the_generated_modules_name_the_pipelines(here):
    assert "none was found" in here.sq("compile", "--check", code=1).stderr
    here.write(ONE, "flows/it's one.yaml")
    here.write("kind: Deployment", "k8s/it's one.yaml")
    here.write(ONE, "build/it's one.yaml")
    here.write("build/", ".gitignore")
    here.git("init", "-q")
    here.sq("compile", "flows/it's one.yaml")
    here.sq("compile", "--check")
    here.edit("echo 1", "echo 2", "flows/it's one.yaml")
    assert "is stale" in here.sq("compile", "--check", code=1).stderr
    here.sq("compile")
    here.sq("compile", "--check")
    (here / "flows/it's one.yaml").unlink()
    assert "is orphaned" in here.sq("compile", "--check", code=1).stderr
    assert "warning: generated/it_s_one.py is orphaned" in here.sq("compile").stderr


def test_configured_folders_find_new_pipelines_and_refuse_a_collision(here):
    here.write('pipelines = "flows, more"', ".squadron.toml")
    here.write(ONE, "flows/a-b.yaml")
    assert "there is no folder more" in here.sq("compile", code=1).stderr
    here.write("pipeline: a-b.yaml", "more/a-b.test.yaml")
    assert "a_b.py is missing" in here.sq("compile", "--check", code=1).stderr
    here.write(ONE, "more/deep/a_b.yaml")
    assert "would both become" in here.sq("compile", code=1).stderr
    assert not (here / "generated").exists()


def test_diagnostics_as_json_and_for_github(here):
    here.write("name: x\nsteps: [{id: a, run: b, when: $c.ok}]", "a,b.yaml")
    (found,) = here.sq("validate", "a,b.yaml", "--format=json", code=1).json
    assert found["message"] == 'no step is called "c"'
    assert (found["file"], found["line"], found["column"]) == ("a,b.yaml", 2, 31)
    assert here.sq("compile", "a,b.yaml", "--format=github", code=1).stdout == (
        '::error file=a%2Cb.yaml,line=2,col=31::no step is called "c"%0Achoose from: a\n'
    )
    here.write(ONE)
    assert here.sq("validate", "main.yaml", "--format=json").json == []
    (found,) = here.sq("compile", "--check", "main.yaml", "--format=json", code=1).json
    assert found["file"] == "generated/main.py"


def test_viz_draws_containers_conditions_and_ways_back(here):
    here.write(ONE, "kid.yaml")
    here.write("""
        name: map
        steps:
          - {id: list, run: ls}
          - id: each
            loop: {over: $list.json, steps: [{id: kid, pipeline: kid.yaml}]}
          - id: end
            description: 'say "<b>" | `x`'
            spawn: hi
            when: $list.json.length > 1
            restart: {step: list, when: "true", maxRestarts: 2}
    """)
    assert here.sq("visualize", "main.yaml").stdout == """\
graph TD
  __start(["map"])
  s1["list"]
  subgraph s2_box["loop"]
    s2(("each"))
    subgraph s3_box["kid.yaml"]
      s3["kid"]
      s4["a"]
    end
  end
  s5[["say #34;#60;b#62;#34; #124; #96;x#96;"]]
  __end(["end"])
  __start --> s1
  s1 --> s2
  s2 --> s3
  s3 --> s4
  s4 -.->|"next item of $list.json"| s2
  s4 -.->|"if $list.json.length #62; 1"| s5
  s5 -.->|"restart (at most 2)"| s1
  s5 --> __end
"""


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_template_is_clean_and_its_tests_reach_every_step(here, template):
    here.sq("init", "-t", template, "-n", "yes: it's #1")
    assert (
        "'yes: it's #1' is valid"
        in here.sq("validate", "--strict", "yes: it's #1.yaml").stdout
    )
    report = here.sq("test").stderr
    assert "warning" not in report and "no test reached" not in report
    for file, kind in ("yes: it's #1.yaml", "pipeline"), (
        "yes: it's #1.test.yaml",
        "test",
    ):
        schema = re.match(
            r"# yaml-language-server: \$schema=(.*)", (here / file).read_text()
        )
        assert (
            json.loads((here / schema[1]).read_text()) == here.sq("schema", kind).json
        )


def test_the_schema_of_tests_is_one_that_editors_take(here):
    Draft202012Validator.check_schema(schema := here.sq("schema", "test").json)
    assert not Draft202012Validator(schema).is_valid({"pipeline": "a", "tests": [{}]})


def test_init_and_install_skill_replace_nothing(here):
    here.write("mine", "my-pipeline.test.yaml")
    assert "exists already" in here.sq("init", code=1).stderr
    assert list(here.files().values()) == [b"mine"]
    here.sq("install-skill")
    skill = here / ".claude/skills/squadron-pipelines/SKILL.md"
    text = skill.read_text()
    assert text.startswith("---\nname: squadron-pipelines\n")
    for link in re.findall(r"\]\((.+?)\)", text):
        assert (skill.parent / link).is_file()
    skill.write_text("mine")
    assert "--force" in here.sq("install-skill", code=1).stderr
    here.sq("install-skill", "--force")
    assert skill.read_text() == text


def test_completion_works_in_bash(here):
    script = here.sq("completion", "bash").stdout + (
        "COMP_WORDS=(squadron init -t rev); COMP_CWORD=3\n"
        f'_squadron_completion {SQUADRON}; echo "${{COMPREPLY[@]}}"'
    )
    assert subprocess.check_output(["bash", "-c", script], text=True) == "review-loop\n"


def test_looking_at_pipelines_imports_no_prefect(here):
    here.write(ONE)
    here.commit()
    script = """
import sys
from squadron_gen.cli import squadron
for verb in "viz", "diff", "compile":
    assert not squadron.main([verb, "main.yaml"], standalone_mode=False)
squadron.shell_complete(squadron.make_context("", [], resilient_parsing=True), "")
assert "prefect" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_dev_takes_a_folder_and_shows_each_start(project):
    project.write("name: m\nsteps: [{id: a, run: echo 1}]")
    (project / "sub").mkdir()
    dev = project.start("dev", "main.yaml", "--cwd", "sub", "-v")
    eventually(lambda: "Watching" in dev.stderr or dev.code is not None)
    assert "→ a run" in dev.stderr and dev.code is None


def test_dev_follows_a_sub_pipeline_through_errors(project):
    project.write(
        "name: m\nargs: {x: {required: true}}\nsteps: [{id: k, pipeline: sub/kid.yaml}]"
    )
    dev = project.start("dev", "main.yaml")

    def after(count):
        eventually(
            lambda: dev.stderr.count("Watching") >= count or dev.code is not None
        )
        return dev.stderr

    def save(text):
        project.write(text, "sub/draft")
        os.replace(project / "sub/draft", project / "sub/kid.yaml")

    assert "there is no file sub/kid.yaml" in after(1)
    save(ONE)
    assert "✓ k completed" in after(2)
    save("name: [")
    assert "invalid YAML" in after(3)
    save(ONE.replace("echo 1", "touch x"))
    after(4)
    assert "touch x" in (project / "generated/main.py").read_text()
    dev.signal(signal.SIGINT)
    done = dev.wait()
    assert (done.code, done.stdout.count('"status": "completed",\n  "output"')) == (
        0,
        2,
    )
    assert not (project / "x").exists()
