"""Every pipeline in the README, the manual and the skill compiles; every test passes.

A block whose first line is `# NAME.yaml` is that file, for the page's other blocks. So
is a Markdown block that starts with `<!-- NAME -->`, and a block marked `jsonl NAME`.
"""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from squadron_gen.analysis.policy.rules import read_policy
from squadron_gen.project.programs import Program
from squadron_gen.syntax import yaml12
from squadron_gen.syntax.diagnostics import Report
from tests.support.paths import PAGES, ROOT

PROMPT = re.compile(r"```markdown\n<!-- (\S+) -->\n(.*?)```", re.DOTALL)
CASES = re.compile(r"```jsonl (\S+)\n(.*?)```", re.DOTALL)


def yaml_blocks(page):
    tokens = MarkdownIt().parse(page.read_text())
    return [token for token in tokens if token.type == "fence" and token.info == "yaml"]


@pytest.mark.parametrize(
    "page", [*filter(yaml_blocks, PAGES)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples(here, page):
    pipelines, tests = [], []
    for block in yaml_blocks(page):
        text, data = block.content, yaml12.load(block.content)
        named = re.match(r"# ([\w./-]+\.yaml)\n", text)
        name = named[1] if named else f"line-{block.map[0] + 1}.yaml"
        if isinstance(data, list):
            text, data = f"steps:\n{text}", {"steps": data}
        if "steps" in data:
            text = text if "name" in data else f"name: part\n{text}"
            pipelines.append(name)
        elif "tests" in data:
            tests.append(name)
        here.write(text, name)
        if "rules" in data:
            assert len(read_policy(Path(name), Report())) == len(data["rules"])
    source = page.read_text()
    for name, text in [*PROMPT.findall(source), *CASES.findall(source)]:
        here.write(text, name)
    for name in pipelines:
        assert Program(Path(name)).entry.name
    for name in tests:
        assert "warning" not in here.sq("test", name).stderr
