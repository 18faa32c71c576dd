"""The guides stay short and mostly prose, and the reference mostly generated."""

from collections import Counter

from markdown_it import MarkdownIt

from tests.support.paths import ROOT

MOST_WORDS = 25_000
MOST_IN_TABLES = 0.25


def count_words(text):
    """Those outside code blocks: `all` of them, and those in `tables`."""
    counts, in_table = Counter(), False
    for token in MarkdownIt().enable("table").parse(text):
        if token.type in ("table_open", "table_close"):
            in_table = token.type == "table_open"
        elif token.type == "inline":
            words = len(token.content.split())
            counts.update(all=words, tables=words if in_table else 0)
    return counts


def test_code_blocks_are_not_counted():
    text = "# A title\n\n    code\n\n```\nmore code\n```\n\n- An `item`\n\n| a | b c |\n|---|---|\n\nEnd"
    assert count_words(text) == {"all": 8, "tables": 3}


def test_the_manual_is_short():
    pages = {*ROOT.glob("docs/**/*.md")} - {*ROOT.glob("docs/reference/**/*.md")}
    counts = {
        str(page.relative_to(ROOT)): count_words(page.read_text())
        for page in [ROOT / "README.md", *sorted(pages)]
    }
    total = sum(counts.values(), Counter())
    by_page = "\n".join(f"{name}: {dict(count)}" for name, count in counts.items())
    assert total["all"] <= MOST_WORDS, by_page
    assert total["tables"] <= total["all"] * MOST_IN_TABLES, by_page


def test_most_of_the_reference_is_generated():
    words = Counter()
    for page in ROOT.glob("docs/reference/*.md"):
        text = page.read_text()
        source = "generated" if text.startswith("<!-- Written by") else "written"
        words[source] += count_words(text)["all"]
    assert words["generated"] > words["written"]
