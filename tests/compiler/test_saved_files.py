"""A pipeline as editors save it compiles to what the clean one does."""

import pytest

from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.project.programs import Program
from squadron_gen.syntax.diagnostics import Report
from tests.support.paths import ROOT

WAYS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "document markers": lambda text: f"---\n{text}...\n",
    "blank lines at the end": lambda text: text + "\n\n",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["fix-tests", "fix-and-review"])
def test_the_same_module(tmp_path, name, way):
    clean = (ROOT / "examples" / f"{name}.yaml").read_text()
    (folder := tmp_path / "größe 数").mkdir()
    (folder / f"{name}.yml").write_bytes(WAYS[way](clean).encode())
    expected = (ROOT / "generated" / f"{name.replace('-', '_')}.py").read_text()
    assert Program(folder / f"{name}.yml").module.text == expected.replace(
        ".yaml`", ".yml`"
    )


def test_a_tab_in_a_command_stays_a_tab(offline):
    text = "name: a\nsteps:\n- id: a\n  run: |\n    cat <<-END\n    \ta\tb\n    \tEND\n"
    assert offline(text).output == "a\tb"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('name: a\nargs: {"": }\nsteps: [{id: a, transform: $args}]', "needs a name"),
        ("```yaml\nname: a\n```\n", "fence of a Markdown code block"),
        (
            'name: a\nsteps: [{id: a, run: a, timeout: "60"}]',
            "write 60, with no quotes",
        ),
        (
            "params: {slice: Required}\nsteps: [{devlog: auto}]",
            '"Required" is read as the default of "slice"',
        ),
    ],
)
def test_a_slip_is_named(tmp_path, text, said):
    (tmp_path / "a.yaml").write_text(text)
    load_pipeline(tmp_path / "a.yaml", report := Report())
    (found,) = report.sorted()
    assert said in found.render()
