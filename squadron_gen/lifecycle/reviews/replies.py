"""Read a reviewer's reply, as JSON or as Markdown. What it only quotes never counts."""

import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from squadron_gen.common.files import plain_text
from squadron_gen.common.values import Json, as_text, parse_number
from squadron_gen.lifecycle.markdown import last_fence, one_line, own_lines, unwrapped
from squadron_gen.lifecycle.records import UNVERIFIED, Finding, Severity, numbered
from squadron_gen.lifecycle.reviews.verdicts import Thresholds, Verdict

_SEVERITIES: dict[str, Severity] = {"pass": "pass", "note": "note", "fail": "fail"}
_NOWHERE = ("", "-", "global", "n/a", "none", UNVERIFIED)

_SEVERITY = r"(PASS|NOTE|CONCERNS?|FAIL)"
_FINDING = re.compile(
    rf" {{0,3}}(?:#{{3,4}}\s+\**(?:\[{_SEVERITY}\]|{_SEVERITY}(?![\w-]))"
    rf"|(?:[-*]\s+\**|\*\*)\[{_SEVERITY}\])[*:\s]*(.*)",
    re.IGNORECASE,
)
_SECTION = re.compile(r" {0,3}#{1,2}\s")
_SUMMARY = re.compile(
    r" {0,3}#{1,3}\s+\**(?:summary|verdict)\**\s*(?::(.*))?$", re.IGNORECASE
)
_VERDICT = re.compile(r"[*_]*(?:(?:overall|final) )?verdict[*_]*:(.*)", re.IGNORECASE)
_TAG = re.compile(r"\s*(?:[-*]\s+)?\**(category|location)\**:\**(.*)", re.IGNORECASE)
_SCORE = re.compile(
    r"\**score\**:\**\s*([-+]?\d+(?:\.\d+)?)(?:\s*/\s*100)?(.*)", re.IGNORECASE
)
_HEDGED = re.compile(
    r"\b(not|no|never|cannot|\w+n['’]t|\w+ould|might|if|once|almost)\b.*\bpass\b",
    re.IGNORECASE,
)
_LEADING_PASS = re.compile(r"\W*([\w ]*(:|(?i:verdict is))\s*)?PASS\b")
# Any line that reads as a worse verdict or finding, wherever it stands.
_OBJECTION = re.compile(
    r"\[(FAIL|CONCERN)S?\]|^[\W\d]*(?:[\w ]{1,30}:\W*)?(FAIL|CONCERN)(?:S|ED)?\b(?!\W*(?:0|(?i:none))\b)"
)
_CRITERION = re.compile(r"\s+(?:-\s+)?(.+?):\s*(\S+)\s*")


@dataclass(frozen=True)
class ParsedReply:
    """What a reply says. `stated` and `scores` hold every one that it gives."""

    stated: frozenset[Verdict] = frozenset()
    scores: frozenset[float] = frozenset()
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    criteria: dict[str, float] = field(default_factory=dict)

    @property
    def score(self) -> float | None:
        return next(iter(self.scores)) if len(self.scores) == 1 else None


def strict_object(**properties: Json) -> Json:
    """A JSON Schema object in the form that every structured-output API accepts."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def reply_schema(judge: bool) -> Json:
    """The verdict or score is last, so that a model writes it after its evidence."""
    text, number = {"type": "string"}, {"type": "number"}
    finding = strict_object(
        severity={**text, "enum": ["fail", "concern", "note", "pass"]},
        category=text,
        summary={**text, "description": "A one-line title"},
        location={**text, "description": "path, path:line or path#heading"},
        description={**text, "description": "The evidence, its effect and the fix"},
    )
    common: dict[str, Json] = {
        "findings": {"type": "array", "items": finding},
        "summary": text,
    }
    if not judge:
        verdict = {**text, "enum": ["PASS", "CONCERNS", "FAIL"]}
        return strict_object(**common, verdict=verdict)
    criteria = {"type": "array", "items": strict_object(name=text, score=number)}
    score = {**number, "description": "From 0 to 100"}
    return strict_object(**common, criteria=criteria, score=score)


def reply_text(reply: str) -> str:
    """A reply without what surrounds it: a BOM, an indent, or one code fence."""
    return unwrapped(textwrap.dedent(plain_text(reply)))


def json_object(text: str) -> dict[str, Json] | None:
    """The object that the whole text is, unless it gives some key two values."""

    def unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_reply(reply: str) -> ParsedReply:
    text = reply_text(reply)
    data = json_object(text)
    reading = _from_markdown(text) if data is None else _from_json(data)
    if reading == ParsedReply() and (quoted := json_object(last_fence(text))):
        # After a preamble it may be a quotation, so it can object but never pass.
        found = _from_json(quoted)
        reading = replace(
            found, stated=found.stated - {Verdict.PASS}, scores=frozenset()
        )
    return replace(reading, findings=numbered(reading.findings))


def decide(reading: ParsedReply, thresholds: Thresholds | None) -> tuple[Verdict, str]:
    """The verdict and, when it is UNKNOWN, the reason. A judge's is its score's."""
    if thresholds:
        verdict = thresholds.verdict(reading.score)
        if verdict is not Verdict.UNKNOWN:
            return verdict, ""
        return verdict, "the reply does not give exactly one score from 0 to 100"
    severities = {finding.severity for finding in reading.findings}
    implied = Verdict.CONCERNS if "concern" in severities else Verdict.PASS
    implied = Verdict.FAIL if "fail" in severities else implied
    if len(reading.stated) > 1:
        return Verdict.UNKNOWN, f"the reply says {' and '.join(sorted(reading.stated))}"
    if not reading.stated:
        # Findings can show that something is wrong, but never that all is well.
        if implied is Verdict.PASS:
            return Verdict.UNKNOWN, "the reply gives no verdict"
        return implied, ""
    (stated,) = reading.stated
    if stated.rank < implied.rank:
        return (
            Verdict.UNKNOWN,
            f"the reply says {stated}, but its findings say {implied}",
        )
    return stated, ""


def _finding(
    severity: str, title: str, category: str, location: str, description: str
) -> Finding:
    place = one_line(location).strip("` ")
    return Finding(
        id="",
        # A severity that cannot be read is a concern, so that it is not lost.
        severity=_SEVERITIES.get(severity.strip().lower(), "concern"),
        summary=one_line(title) or "(no title)",
        category=one_line(category).strip("` ") or "uncategorized",
        location=UNVERIFIED if place.lower() in _NOWHERE else place,
        description=description.strip(),
    )


def _criteria(pairs: Iterable[tuple[Json, Json]]) -> dict[str, float]:
    scores = ((as_text(name), parse_number(as_text(score))) for name, score in pairs)
    return {one_line(name): score for name, score in scores if score is not None}


def _from_json(data: dict[str, Json]) -> ParsedReply:
    def objects(value: Json, key: str) -> list[dict[str, Json]]:
        items = value if isinstance(value, list) else [value] if value else []
        return [item if isinstance(item, dict) else {key: item} for item in items]

    criteria = data.get("criteria")
    if not isinstance(criteria, dict):
        criteria = {
            as_text(each.get("name")): each.get("score")
            for each in objects(criteria, "name")
        }
    score = parse_number(as_text(data.get("score")))
    keys = ("severity", "summary", "category", "location", "description")
    return ParsedReply(
        stated=frozenset(_verdicts(as_text(data.get("verdict")))),
        scores=frozenset([] if score is None else [score]),
        summary=as_text(data.get("summary")).strip(),
        findings=tuple(
            _finding(*(as_text(item.get(key)) for key in keys))
            for item in objects(data.get("findings"), "summary")
        ),
        criteria=_criteria(criteria.items()),
    )


def _verdicts(line: str) -> set[Verdict]:
    """The verdicts that a line states: `**FAIL**: tests do not pass` states one."""
    line = line.strip()
    if not re.fullmatch(r"`\w+`\.?", line):
        line = re.sub(r'"[^"]*"|“[^”]*”|`[^`]*`|(?<!\w)\'[^\']*\'', " ", line)
    line = re.sub(r"[*_`]", "", line)
    words = re.findall(r"\b(CONCERNS|FAIL)(?:ED|S|URE)?\b", line)
    # In lower case they are everyday words, unless they stand by themselves.
    alone = r"(?:^\W*|:\s*)(pass|concerns|fail)\s*(?:$|[.,:;!(—–]|- )"
    words += re.findall(alone, line, re.IGNORECASE)
    # "The tests PASS, but" is no verdict. Beside another, it is still a contradiction.
    if _LEADING_PASS.match(line) or (words and re.search(r"\bPASS\b", line)):
        words.append("PASS")
    if _HEDGED.search(line) and not re.match(
        r"\W*(\w+:\s*)?pass\b", line, re.IGNORECASE
    ):
        words = [word for word in words if word.upper() != "PASS"]
    return {Verdict(word.upper()) for word in words}


def _from_markdown(text: str) -> ParsedReply:
    raw, lines = text.split("\n"), own_lines(text, indent_quotes=True)
    starts = [
        n
        for n, line in enumerate(lines)
        if _FINDING.match(line) or _SECTION.match(line) or _SUMMARY.match(line)
    ]
    stated = {
        v for line in lines if (m := _VERDICT.match(line)) for v in _verdicts(m[1])
    }
    findings, summary = [], ""
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        if found := _FINDING.match(lines[start]):
            span = slice(start + 1, end)
            findings.append(_markdown_finding(found, raw[span], lines[span]))
        elif heading := _SUMMARY.match(lines[start]):
            said = [s for s in (heading[1], *lines[start + 1 : end]) if s and s.strip()]
            bare = [s for s in said if re.fullmatch(r"\W*(PASS|CONCERNS|FAIL)\W*", s)]
            stated.update(*map(_verdicts, said[:1] + bare))
            prose = (s for s in said if s not in bare and not _SCORE.match(s))
            summary = (
                summary or re.split(r"(?im)^criteria:", "\n".join(prose))[0].strip()
            )
    if stated == {Verdict.PASS}:
        said = [m[1] or m[2] for line in lines if (m := _OBJECTION.search(line))]
        stated |= {Verdict.FAIL if w == "FAIL" else Verdict.CONCERNS for w in said}
    # `score: 8/10` or `score: 85,5` is not the number that it starts with.
    scores = [m for s in lines if (m := _SCORE.match(s))]
    readable = not any(
        re.match(r"\w|,\d|-\d|\s*(/|out of (?!100))", m[2]) for m in scores
    )
    return ParsedReply(
        stated=frozenset(stated),
        scores=frozenset(parse_number(m[1]) or 0 for m in scores if readable),
        summary=summary,
        findings=tuple(findings),
        criteria=_markdown_criteria(lines),
    )


def _markdown_finding(
    start: re.Match[str], raw: list[str], lines: list[str]
) -> Finding:
    tags: dict[str, str] = {}
    description = []
    for written, line in zip(raw, lines, strict=True):
        if tag := _TAG.match(line):
            tags.setdefault(tag[1].lower(), tag[2])
        elif line.lstrip().startswith("-> "):
            tags.setdefault("arrow", line.lstrip()[3:])
        else:
            description.append(written)
    return _finding(
        start[1] or start[2] or start[3],
        start[4].strip("* "),
        tags.get("category", ""),
        tags.get("location") or tags.get("arrow", ""),
        "\n".join(description),
    )


def _markdown_criteria(lines: list[str]) -> dict[str, float]:
    block = re.search(r"(?im)^criteria:[ \t]*\n((?:[ \t]+\S.*\n?)+)", "\n".join(lines))
    rows = (
        [_CRITERION.fullmatch(line) for line in block[1].splitlines()] if block else []
    )
    criteria = _criteria((row[1], row[2]) for row in rows if row)
    return criteria if len(criteria) == len(rows) else {}
