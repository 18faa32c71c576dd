"""The reference pages match the product, and the manual's links lead somewhere."""

import re
import runpy
from functools import cache
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from squadron_gen import runtime
from tests.support.paths import PAGES, ROOT

REFERENCE = ROOT / "docs/reference"


def test_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    pages = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["pages"]()
    texts = {path: path.read_text("utf-8") for path in REFERENCE.glob("*.md")}
    written = {path: text for path, text in texts.items() if text.startswith("<!--")}
    assert written == pages, "run scripts/generate_reference.py"


def test_every_name_of_generated_code_is_explained():
    page = (REFERENCE / "runtime.md").read_text()
    explained = set(re.findall(r"^\| `(\w+)` \| \w", page, re.MULTILINE))
    members = {*dir(runtime.Run), *dir(runtime.Step)}
    names = {*runtime.__all__, *(name for name in members if name[0] != "_")}
    assert names - explained == set()


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


@cache
def anchors(page):
    """As GitHub makes them from headings."""
    return {
        re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
        for opening, heading in pairwise(parsed(page))
        if opening.type == "heading_open"
    }


def links(page):
    inline = [child for token in parsed(page) for child in token.children or ()]
    return {child.attrGet("href") or child.attrGet("src") for child in inline} - {None}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    broken = []
    for link in sorted(link for link in links(page) if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("index", ["README.md", "docs/reference/README.md"])
def test_an_index_links_to_every_page(index):
    index = ROOT / index
    targets = {link.partition("#")[0] for link in links(index)}
    linked = {(index.parent / target).resolve() for target in targets}
    pages = set(REFERENCE.glob("*.md"))
    if index.parent == ROOT:
        pages = set(ROOT.glob("docs/**/*.md")) - pages | {REFERENCE / "README.md"}
    assert {page.resolve() for page in pages - {index}} - linked == set()
