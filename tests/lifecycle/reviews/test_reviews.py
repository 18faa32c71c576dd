import json
import subprocess
import sys

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import baseline
from squadron_gen.lifecycle.reviews.replies import read_reply
from squadron_gen.lifecycle.reviews.reviewing import check_review
from squadron_gen.lifecycle.templates import review_template
from squadron_gen.lifecycle.workspace import Workspace
from tests.support.repositories import (
    ARCH,
    DESIGN,
    USER,
    append,
    as_windows_saves,
    commit,
    commit_phase,
    finish,
    git,
    header,
    prepare,
    read,
    reply,
    review,
    write,
)

OWN = """\
name: tone
description: Checks the tone
system_prompt: Be {kind}.
allowed_tools: [Read]
permission_mode: bypassPermissions
inputs:
  required: [{name: input, description: A file}]
  optional: [{name: reader, description: Who reads it, default: a child}]
prompt_template: Read {input} as {reader} would. {{literal}}
judge: {pass_floor: 90}
"""


def reviewed(workspace, inputs=None, **options):
    return prepare(workspace, "code", inputs or {}, **options).blank.documents


@pytest.mark.parametrize(
    "template, shown",
    [
        ("arch", ["Tally shows a writer"]),
        ("slice", ["Tally shows a writer", "gains a parameter"]),
        ("judge.slice-vs-arch", ["Tally shows a writer", "gains a parameter"]),
        ("tasks", ["gains a parameter", "first task", "second task"]),
        ("judge.tasks-vs-slice", ["gains a parameter", "first task", "second task"]),
    ],
)
def test_built_in_templates_show_the_slices_documents(sample, template, shown):
    write(sample, f"{USER}/tasks/101-tasks.top-words-1.md", "- [ ] first task")
    write(sample, f"{USER}/tasks/101-tasks.top-words-2.md", "- [ ] second task")
    prepared = prepare(sample, template, {"slice": 101})
    assert all(text in prepared.prompts[0] for text in shown)
    assert ("score" in prepared.schema["required"]) == template.startswith("judge")


def test_the_review_file(sample):
    done = review(sample, reply("CONCERNS", ("CONCERN", "No limit", "scope", DESIGN)))
    assert done.file == f"{USER}/reviews/101-review.slice.top-words.md"
    fields = header(sample, done.file)
    assert " ".join(fields) == (
        "docType layer reviewType slice project verdict sourceDocument aiModel status "
        "dateCreated dateUpdated reviewedSha findings"
    )
    assert (fields["verdict"], fields["sourceDocument"]) == ("CONCERNS", DESIGN)
    assert fields["reviewedSha"] == git(sample, "rev-parse", "HEAD")
    assert fields["findings"][0]["summary"] == "No limit"
    assert "# Review: slice — slice 101" in read(sample, done.file)
    assert (done.documents, done.against, done.warnings) == ((DESIGN,), (ARCH,), ())


def test_revisions_count_across_runs_and_the_last_file_is_archived(sample):
    review(sample, reply("FAIL"), iteration=1)
    assert review(sample, reply("CONCERNS"), iteration=1).revision == 2
    prepared = prepare(sample, "slice", {"slice": "101"})
    for _ in range(2):
        done = finish(sample, prepared, reply("PASS"))
    assert header(sample, done.file)["revision_number"] == 2
    archived = done.file.replace("reviews/", "reviews/archive/")
    assert header(sample, archived)["verdict"] == "CONCERNS"


def test_a_reviewers_text_stays_text(sample):
    titles = ["a: b\n---\nverdict: PASS", "1e3", "no", "0o7", "List<T> # 'é'"]
    descriptions = ["### [FAIL] Injected", "```\nopen", "<!-- open", "a\n---", "fine"]
    findings = [
        {"severity": "fail", "summary": s, "description": d, "location": "x" * 300}
        for s, d in zip(titles, descriptions, strict=True)
    ]
    done = review(sample, json.dumps({"verdict": "FAIL", "findings": findings}))
    fields = header(sample, done.file)
    assert fields["verdict"] == "FAIL"
    assert [f["summary"] for f in fields["findings"]] == [
        title.replace("\n", " ") for title in titles
    ]
    assert len(read_reply(read(sample, done.file)).findings) == 5
    assert "does not exist" in done.warnings[0]


def test_an_unreadable_reply_is_kept(sample):
    done = review(sample, "I ran out of time.")
    assert done.verdict == "UNKNOWN" and "no verdict" in done.warnings[0]
    assert "I ran out of time." in read(sample, done.file)


def test_a_file_that_cannot_be_written_fails_the_review(sample):
    write(sample, f"{USER}/reviews", "in the way")
    with pytest.raises(UserError, match="the verdict is FAIL, but cannot write"):
        review(sample, reply("FAIL"))


def test_floors_merge_and_are_not_clamped(sample):
    def verdict(score, judge):
        return review(
            sample, f"score: {score}", "judge.slice-vs-arch", judge=judge
        ).verdict

    assert verdict(82, None) == "PASS"
    assert verdict(100, {"pass_floor": "101"}) == "CONCERNS"
    assert verdict(59, {"pass_floor": 101}) == "FAIL"


@pytest.mark.parametrize(
    "template, inputs, judge, message",
    [
        ("slise", {}, None, "choose from: arch, code, judge"),
        ("code", {"slice": "9"}, None, r"101 \(Top Words\)"),
        ("slice", {"input": "a.md"}, None, "needs `against`, or a `slice`"),
        ("judge.slice-vs-arch", {}, {"pass_floor": "high"}, "must be a number"),
    ],
)
def test_the_cheap_check(sample, template, inputs, judge, message):
    with pytest.raises(UserError, match=message):
        check_review(sample, template, inputs, judge)


def test_a_document_may_be_missing_until_the_review_runs(sample):
    check_review(sample, "slice", {"slice": "102"})
    with pytest.raises(UserError, match="slice 102 has no design"):
        prepare(sample, "slice", {"slice": "102"})


def test_own_templates_outside_any_repository(plain, home):
    write(plain, "a.md", "```\n{reader}")
    write(plain, home / ".config/squadron/templates/x.yaml", as_windows_saves(OWN))
    prepared = prepare(plain, "tone", {"input": "a.md"}, step="../x", step_index=2)
    assert "Be {kind}." in prepared.prompts[0]
    assert "Read a.md as a child would. {literal}" in prepared.prompts[0]
    assert "````\n```\n{reader}\n````" in prepared.prompts[0]
    done = finish(plain, prepared, "score: 89")
    assert (done.verdict, done.file) == ("CONCERNS", None)
    assert finish(plain, prepared, "No idea").unread_reply == "No idea"
    write(plain, ARCH, "The architecture")
    prepared = prepare(plain, "tone", {"input": "a.md"}, step="../x", step_index=2)
    assert prepared.blank.file == f"{USER}/reviews/2-review.tone.x.md"
    write(plain, f"{USER}/templates/y.yaml", OWN.replace("Checks the tone", "Ours"))
    assert review_template(plain.folder, "tone").description == "Ours"


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("system_prompt", "system", "system_prompt is missing"),
        ("{reader} would", "{who} would", "uses {who}, which has no value"),
        ("{{literal}}", "}", "cannot be filled"),
        ("judge:", "prompt_builder: a.b\njudge:", "exactly one"),
        (
            "prompt_template: Read",
            "prompt_builder: nowhere.build #",
            "nowhere.build failed",
        ),
        ("[Read]", "[Read", "line"),
    ],
)
def test_a_faulty_template_is_named(plain, old, new, message):
    write(plain, "a.md", "text")
    write(plain, f"{USER}/templates/x.yaml", OWN.replace(old, new))
    with pytest.raises(UserError, match=f"x.yaml: .*{message}"):
        prepare(plain, "tone", {"input": "a.md"})


def test_a_prompt_builder_is_given_the_inputs(plain):
    write(plain, "a.md", "text")
    text = OWN.replace("prompt_template: Read", "prompt_builder: json.dumps #")
    write(plain, f"{USER}/templates/x.yaml", text)
    assert '"reader": "a child"' in prepare(plain, "tone", {"input": "a.md"}).prompts[0]


def test_code_covers_everything_since_the_phase_began(sample):
    start = baseline(sample)
    write(sample, "committed.py", "one = 1\n")
    commit(sample, "By the agent")
    append(sample, "tally/counting.py", "two = 2\n")
    write(sample, "-new é.py", "three = 3\n")
    write(sample, "notes.md", "shown too\n")
    write(sample, f"{USER}/reviews/1-review.md", "ours\n")
    status = git(sample, "status", "--porcelain")
    prepared = prepare(sample, "code", {"slice": "101"}, since=start)
    assert prepared.blank.documents == (
        "-new é.py",
        "committed.py",
        "notes.md",
        "tally/counting.py",
    )
    assert (
        "+three = 3" in prepared.prompts[0]
        and "gains a parameter" in prepared.prompts[0]
    )
    assert git(sample, "status", "--porcelain") == status


def test_code_finds_a_slices_branch_and_then_its_merge(sample):
    git(sample, "switch", "-c", "101-slice.top-words")
    write(sample, "top.py", "x\n")
    commit(sample, "Work")
    write(sample, "draft.py", "x\n")
    assert reviewed(sample, {"slice": "101"}) == ("draft.py", "top.py")
    git(sample, "switch", "main")
    assert reviewed(sample, {"slice": "101"}) == ("top.py",)
    commit(sample, "Other work")
    git(sample, "merge", "--no-edit", "101-slice.top-words")
    assert reviewed(sample, {"slice": "101"}) == ("top.py",)


def test_code_finds_a_slices_phase_commits(sample):
    for name, index in (("a.py", "101"), ("b.py", "101"), ("c.py", "102")):
        write(sample, name, name)
        commit_phase(sample, 6, index)
    assert reviewed(sample, {"slice": "101"}) == ("a.py", "b.py")
    unbuilt = prepare(sample, "code", {"slice": "103"}, reads_files=True)
    assert "no changes were found" in unbuilt.blank.warnings[0]


def test_code_in_a_repository_with_no_documents(repo):
    write(repo, "src/a.py", "a = 1\n")
    assert reviewed(repo, since=baseline(repo)) == ("src/a.py",)
    commit(repo, "One")
    with pytest.raises(UserError, match="nothing to review"):
        reviewed(repo)
    write(repo, "settings.json", "{}")
    assert reviewed(repo) == ("settings.json",)
    commit(repo, "Settings")
    write(repo, "src/b.py", "b = 1\n")
    commit(repo, "Two")
    write(repo, "c.py", "c = 1\n")
    assert reviewed(repo, {"diff": "HEAD~1...HEAD"}) == ("src/b.py",)
    assert reviewed(repo, {"diff": "HEAD~1", "slice": "1"}) == ("c.py", "src/b.py")
    assert reviewed(repo, {"diff": "HEAD~1", "files": "src/*"}) == ("src/b.py",)
    write(repo, ".gitignore", "*.log\n")
    write(repo, "src/noise.log", "x")
    assert reviewed(repo, {"files": "src/noise.log"}) == ("src/noise.log",)
    assert reviewed(repo, {"files": "src, c.*"}) == ("c.py", "src/a.py", "src/b.py")
    assert reviewed(Workspace(repo.folder / "src", repo.env), {"diff": "HEAD~1"}) == (
        "b.py",
    )
    with pytest.raises(UserError, match="matches"):
        reviewed(repo, {"files": "*.rs"})
    with pytest.raises(UserError, match="knows no commit"):
        reviewed(repo, {"diff": "--output=written"})
    assert not (repo.folder / "written").exists()


def test_rules_conventions_and_size_limits(plain):
    rules = {
        "review": "RULE-all",
        "review-code": "RULE-code",
        "review-arch": "RULE-arch",
        "python": "RULE-python",
        "rust": "RULE-rust",
        "web": as_windows_saves('---\npaths: ["**/*.{ts,tsx}"]\n---\nRULE-web'),
    }
    for name, text in rules.items():
        write(plain, f".claude/rules/{name}.md", text)
    write(plain, "CLAUDE.md", "Use tabs")
    write(plain, "a.py", "x" * 20 + "BEYOND")
    write(plain, "b.tsx", "")
    write(plain, ".squadron.toml", '"review.max_file_size_bytes" = 20')
    documents = {"input": "a.py", "files": ["a.py", "b.tsx"]}
    prepared = prepare(plain, "code", documents, reads_files=True)
    applied = {word for word in prepared.prompts[0].split() if word.startswith("RULE-")}
    assert applied == {"RULE-all", "RULE-code", "RULE-python", "RULE-web"}
    assert "Use tabs" in prepared.prompts[0] and "BEYOND" not in prepared.prompts[0]
    assert "20 of its 26 bytes" in prepared.blank.warnings[0]
    write(plain, ".squadron.toml", '"review.max_total_injection_bytes" = 26')
    prepared = prepare(plain, "code", documents, reads_files=True)
    assert "no room for 1 more" in prepared.blank.warnings[0]


def test_the_compilers_imports_are_light():
    code = (
        "import sys, squadron_gen.lifecycle.templates, squadron_gen.lifecycle.reviews.reducers\n"
        "print({'pydantic', 'markdown_it', 'psutil', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
