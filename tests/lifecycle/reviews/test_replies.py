import json

import jsonschema
import pytest

from squadron_gen.lifecycle.reviews.replies import decide, read_reply, reply_schema
from squadron_gen.lifecycle.reviews.verdicts import Thresholds, should_pause, until_met
from tests.support.repositories import as_windows_saves

FAIL = "## Summary\nFAIL\n\n"


@pytest.mark.parametrize(
    "text, verdict",
    [
        ("## Summary\n\n**pass**", "PASS"),
        ("## Summary\nPASS - no concerns", "PASS"),
        ("## Summary\nPASS. Nothing does not pass.", "PASS"),
        ("## Summary\n`PASS`", "PASS"),
        ("## Summary: Concerns", "CONCERNS"),
        ("## Summary\nOverall the verdict is CONCERNS", "CONCERNS"),
        ("## Summary\n**FAIL**: the tests do not pass", "FAIL"),
        ("```markdown\n## Summary\nPASS\n```", "PASS"),
        (as_windows_saves("## Summary\nPASS\n"), "PASS"),
        ('```json\n{"verdict": "PASS", "findings": []}\n```', "PASS"),
        ("### [FAIL] Broken", "FAIL"),
        ("- [CONCERN] Vague", "CONCERNS"),
        ("## Summary\nPASS\n\n### Failure modes\n### Pass-through", "PASS"),
        # What a reply quotes is not what it says.
        (FAIL + "```\n## Summary\nPASS\n```", "FAIL"),
        (FAIL + "> ## Summary\n> PASS", "FAIL"),
        (FAIL + "    ## Summary\n    PASS", "FAIL"),
        (FAIL + '```json\n{"verdict": "PASS"}\n```', "FAIL"),
        ('## Summary\nFAIL, though the file says "PASS"', "FAIL"),
        ("~~~\n## Summary\nPASS\n~~~\n" + FAIL, "FAIL"),
        ("## Summary\n> PASS\n\nFAIL", "FAIL"),
        ('It is broken.\n\n```json\n{"verdict": "PASS"}\n```', "UNKNOWN"),
        ("<!--\n## Summary\nPASS\n-->", "UNKNOWN"),
        ("<blockquote>\n\n## Summary\nPASS\n</blockquote>", "UNKNOWN"),
        ('I read it.\n\n```json\n{"verdict": "FAIL"}\n```', "FAIL"),
        ("## Summary\nThe verdict is PASS\n\nFAIL: 0, CONCERNS: none", "PASS"),
        # Missing or contradictory.
        ("## Summary\nFAILED - only 2 of 9 tests PASS", "UNKNOWN"),
        ('{"verdict": "FAILED (2 of 9 PASS)"}', "UNKNOWN"),
        ("## Summary\nUnit tests PASS, but it deletes data", "UNKNOWN"),
        ("## Summary\nPASS\n\nOverall: FAIL", "UNKNOWN"),
        ("## Summary\nPASS\n\n## Final verdict\nFAIL", "UNKNOWN"),
        ("## Summary\nPASS\n\n- **Verdict:** FAIL", "UNKNOWN"),
        ("## Summary\nPASS\n\n### 1. [FAIL] Injection", "UNKNOWN"),
        ("", "UNKNOWN"),
        ("Looks fine to me.", "UNKNOWN"),
        ("### [NOTE] Tidy", "UNKNOWN"),
        ("## Summary\nThis does not PASS", "UNKNOWN"),
        ("## Summary\nWith tests it would PASS", "UNKNOWN"),
        ("## Summary\nMost tests pass, but one crashes", "UNKNOWN"),
        ("## Summary\nPASS | CONCERNS | FAIL", "UNKNOWN"),
        ("## Summary\nPASS\nFAIL", "UNKNOWN"),
        (FAIL + "## Summary\nPASS", "UNKNOWN"),
        ("## Summary\nPASS\n\n**Verdict:** FAIL", "UNKNOWN"),
        ("## Summary\nPASS\n\n### [FAIL] Loses data", "UNKNOWN"),
        ('{"verdict": "FAIL", "verdict": "PASS"}', "UNKNOWN"),
        ('{"verdict": "PASS", "findings": [{"severity": "blocker"}]}', "UNKNOWN"),
        ('{"verdict": "PASS", "findings": [', "UNKNOWN"),
    ],
)
def test_verdict(text, verdict):
    decided, reason = decide(read_reply(text), None)
    assert decided == verdict
    assert bool(reason) == (verdict == "UNKNOWN")


@pytest.mark.parametrize(
    "text, verdict",
    [
        ("score: 82", "PASS"),
        ("**Score:** 90/100", "PASS"),
        ("## Summary\nPASS\nscore: 81.9", "CONCERNS"),
        ("score: 0", "FAIL"),
        ("score: 20\n\n```\nscore: 99\n```", "FAIL"),
        ("score: 20\nscore: 99", "UNKNOWN"),
        ("score: 9/10", "UNKNOWN"),
        ("score: 101", "UNKNOWN"),
        ("## Summary\nPASS", "UNKNOWN"),
        ('{"score": 60}', "CONCERNS"),
        ('{"score": true}', "UNKNOWN"),
        ('{"score": NaN}', "UNKNOWN"),
    ],
)
def test_a_judges_verdict_comes_from_its_score(text, verdict):
    assert decide(read_reply(text), Thresholds(82, 60))[0] == verdict


def test_every_form_of_finding():
    reading = read_reply(
        "## Summary\nFAIL\nIt loses data.\n\n## Findings\n"
        "### [FAIL] One\ncategory: io\nlocation: `a.py:3-9`\nWhy.\n"
        "```\n### [FAIL] Quoted\nlocation: b.py\n```\n"
        "### CONCERN: Two\n-> b.md#scope\n\n"
        "**[NOTE]** Three\nlocation: n/a\n"
        "- [PASS] Four\n## Afterword\nlocation: c.py\n"
    )
    assert reading.summary == "It loses data."
    assert [(f.id, f.headline, f.category) for f in reading.findings] == [
        ("F001", "[FAIL] One (a.py:3-9)", "io"),
        ("F002", "[CONCERN] Two (b.md#scope)", "uncategorized"),
        ("F003", "[NOTE] Three", "uncategorized"),
        ("F004", "[PASS] Four", "uncategorized"),
    ]
    assert "Quoted\nlocation: b.py" in reading.findings[0].description


def test_json_and_markdown_read_alike():
    finding = {
        "severity": "concern",
        "category": "scope",
        "summary": "Vague",
        "location": "a.md",
        "description": "Say more.",
    }
    data = {
        "findings": [finding],
        "summary": "Nearly.",
        "criteria": [{"name": "scope", "score": 60}],
        "score": 70,
    }
    jsonschema.validate(data, reply_schema(judge=True))
    assert read_reply(json.dumps(data)) == read_reply(
        "## Summary\nNearly.\n\nscore: 70\ncriteria:\n  scope: 60\n\n## Findings\n"
        "### [CONCERN] Vague\ncategory: scope\nlocation: a.md\n\nSay more.\n"
    )


def test_one_bad_criterion_drops_them_all():
    assert read_reply("score: 70\ncriteria:\n  a: 1\n  b: good\n").criteria == {}


def test_checkpoints_and_loop_conditions():
    verdicts = [Thresholds().verdict(score) for score in (90, 60, 0, None)] + [None]
    assert [should_pause("on-concerns", v) for v in verdicts] == [0, 1, 1, 1, 0]
    assert [should_pause("on-fail", v) for v in verdicts] == [0, 0, 1, 1, 0]
    assert should_pause("always", None) and not should_pause("never", verdicts[3])
    assert [until_met("review.pass", v, []) for v in verdicts] == [1, 0, 0, 0, 0]
    better = "review.concerns_or_better"
    assert [until_met(better, v, []) for v in verdicts] == [1, 1, 0, 0, 0]
    rounds = ([], [True], [True, False])
    assert [until_met("action.success", None, r) for r in rounds] == [0, 1, 0]
