"""What is hidden in an issue is taken out, and what an agent wrote does nothing."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import Masker
from squadron_gen.forge.hidden_text import without_hidden_text
from squadron_gen.forge.inert_text import inert, with_usable_code
from squadron_gen.forge.logs import end_of_log
from squadron_gen.forge.settings import Forge
from squadron_gen.runtime.values.forge import posted

LINK = "https://git.example.com/team/shop/issues/7"


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("a <!-- HIDDEN --> b", "a  b"),
        (
            "a\r\n\r\n<!--\r\n\r\nHIDDEN\r\n\r\n```\r\nHIDDEN\r\n```\r\n-->\r\nb",
            "a\n\n\nb",
        ),
        ("a\n\n<!-- HIDDEN\n\nHIDDEN", "a"),
        ("<div>\n`<!-- HIDDEN -->`\n</div>", "<div>\n``\n</div>"),
        ("\\`<!-- HIDDEN -->`", "\\``"),
        ("a\u200b\u202e\U000e0041b&#xE0042;", "ab"),
        ("\u200b```\n<!-- HIDDEN -->\n\u200b```", "```\n\n```"),
        ('![HIDDEN [x]](a.png "HIDDEN")', "![](a.png)"),
        ('<img alt="HIDDEN >" src="a.png" title=HIDDEN>', '<img src="a.png">'),
        ("[a](https://example.com 'HIDDEN')", "[a](https://example.com)"),
        ("a\n\n[//]: # (HIDDEN)\n[//]: # (HIDDEN too)", "a"),
        (
            '[a][b]\n\n[b]: https://example.com "HIDDEN"',
            "[a][b]\n\n[b]: https://example.com",
        ),
        ("| a | b |\n|-|-|\n| ` | <!-- HIDDEN --> ` |", "| a | b |\n|-|-|\n| ` |  ` |"),
        ("```py HIDDEN\nx\n```", "```py\nx\n```"),
        ("a <?HIDDEN?> <style>HIDDEN</style>b", "a  b"),
    ],
)
def test_hidden_text_is_taken_out(written, seen):
    assert without_hidden_text(written) == seen


@pytest.mark.parametrize(
    "text",
    [
        '```html\n<!-- a comment -->\n<img alt="x">\n```',
        "Look:\n\n    <!-- indented -->",
        "Write `<!-- this -->` or ``a ` <!-- b -->``.",
        "Is a < b and List<String> x? An open <!-- shows.",
        "\U0001f468\u200d\U0001f469\u200d\U0001f467 \u0645\u06cc\u200c\u0631\u0648\u0645 &amp;",
        "- [ ] one\n- [x] [two](https://example.com)\n\n<details><summary>More</summary>x</details>",
    ],
)
def test_what_a_reader_sees_is_kept(text):
    assert without_hidden_text(text) == text


@pytest.mark.parametrize(
    ("text", "active"),
    [
        ("ask @writer", "@w"),
        ("_@team/reviewers_", "@t"),
        ("**Fixes** #12", "#1"),
        ("closes team/shop#12", "#1"),
        ("closes gh-12", "-1"),
        ("closes !12", "!1"),
        (f"resolves {LINK}", "issues/7"),
        ("&#64;writer &commat;writer", "&c"),
        ("/squadron approve abc123", "/s"),
        ("Say `/squadron reject abc123 no`", "/s"),
        ("Fine.\n> /lgtm", "/l"),
        ("<!-- squadron:status -->", "<!--"),
    ],
)
def test_an_agents_text_reads_the_same_and_does_nothing(text, active):
    assert active not in inert(text)
    assert inert(text).replace("\u200b", "") == text


@pytest.mark.parametrize(
    "text",
    [
        "Try:\r\n\r\n```py\r\n@property\r\ncolour = '#123456'\r\n```",
        "1. Start with\n\n   ~~~\n   #!/bin/sh\n   echo $# '&amp;' '<!-- a -->'\n   ~~~",
        "- Use `@cache`, and ``a ` @b`` with `List<T>`.",
        "Look:\n\n    npm install @scope/name",
    ],
)
def test_code_can_be_copied(text):
    assert inert(text) != text
    assert with_usable_code(inert(text)) == text


@pytest.mark.parametrize(
    ("text", "active"),
    [
        ("```\nFixes: team/shop#12\n```", "#1"),
        (f"`closes {LINK}`", "issues/7"),
        ("```\n/lgtm\n```", "/l"),
        ("`/squadron approve ab12`", "/s"),
        ("```\na\n```\n@writer `b`", "@w"),
        ("\\`@writer`", "@w"),
        ("`a\nb` @writer `c\nd`", "@w"),
        ("[a](b`) @writer `", "@w"),
        ("<div>\n```\n@writer\n```", "@w"),
        ("a | b\n-|-\n` | @writer `", "@w"),
        ("$$\n```\n$$\n@writer", "@w"),
    ],
)
def test_what_only_looks_like_code_or_acts_even_there_does_nothing(text, active):
    assert active not in with_usable_code(inert(text))


def test_plain_text_is_left_as_it_is():
    text = "# Title\n/usr/bin/env a && b, a@example.com, https://example.com/a#part, C# too!"
    assert inert(text) == text


def test_the_authors_own_words_stay_active():
    mask = Masker([])
    text = posted("Closes #${n}, @${who}. See ${url}", n=7, who="writer", url=LINK)
    assert text.for_forge(mask) == f"Closes #7, @writer. See {LINK}"
    assert LINK not in posted("${a} ${b}", a="Fixes", b=LINK).for_forge(mask)
    assert "@w" not in posted("${a}${b}", a="@", b="writer").for_forge(mask)


def test_a_secret_is_masked_before_it_is_made_inert():
    secret = "long-!1-#2-@three"
    assert posted("It is ${a}", a=secret).for_forge(Masker([secret])) == "It is ***"


def test_a_log_ends_at_its_last_error():
    lines = [
        *map(str, range(500)),
        "\x1b[31mFAILED\x1b[0m",
        "##[error]Exit 1",
        "Cleaning up",
    ]
    end = end_of_log("".join(f"2024-01-01T00:00:00.1Z {line}\n" for line in lines))
    assert end.split("\n") == [*map(str, range(442, 500)), "FAILED", "##[error]Exit 1"]


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com/team/shop.js",
        "https://me:secret@GitHub.com/team/shop.js.git/",
        "git@github.com:team/shop.js.git",
        "ssh://git@ssh.github.com:443/team/shop.js.git",
    ],
)
def test_github_is_found_from_the_remote(remote):
    assert Forge().locate(remote, {}) == (
        "github",
        "https://github.com",
        "team/shop.js",
    )


@pytest.mark.parametrize(
    "remote",
    ["https://me:long-secret@git.example.com/team/shop", "/srv/team/shop.git", None],
)
def test_no_remote_decides_which_host_gets_the_token(remote):
    with pytest.raises(UserError, match='under "forge"') as error:
        Forge().locate(remote, {})
    assert "long-secret" not in str(error.value)
