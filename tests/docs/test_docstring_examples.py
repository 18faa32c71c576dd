"""The examples that the reference takes from docstrings work as they are written."""

import inspect
import runpy

import pytest
from markdown_it import MarkdownIt

from squadron_gen import agents
from squadron_gen.agents import registry
from squadron_gen.agents.models import catalog
from squadron_gen.common.folders import config_dir


def first_example(thing):
    tokens = MarkdownIt().parse(inspect.getdoc(thing))
    return next(token.content for token in tokens if token.type == "code_block")


@pytest.mark.parametrize(
    ("kind", "load"),
    [
        (catalog.Alias, catalog.aliases),
        (catalog.Price, catalog.prices),
        (catalog.ModelSpec, catalog.model_specs),
        (catalog.Profile, catalog.profiles),
        (catalog.Pool, catalog.pools),
    ],
)
def test_an_entry_of_the_catalog_loads(kind, load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    example = first_example(kind)
    file_name = example.splitlines()[0].removeprefix("# ")
    config_dir().mkdir(parents=True)
    (config_dir() / file_name).write_text(example)

    table = load()
    [name] = table.from_user
    assert isinstance(table[name], kind)


def test_an_adapter_of_your_own_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    (script := tmp_path / "shout.py").write_text(first_example(agents))
    runpy.run_path(str(script))

    request = agents.Request(prompt="hello", cwd=tmp_path, env={}, timeout=1)
    assert registry.load_adapter("shout").ask(request).text == "HELLO"
