import json
import shlex
import time
from dataclasses import replace

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.documents.plans import read_plan
from squadron_gen.lifecycle.documents.slices import find_slice
from squadron_gen.lifecycle.documents.sources import list_items
from squadron_gen.lifecycle.phases import check_phase, finish_phase, prepare_phase
from squadron_gen.lifecycle.workspace import Workspace
from tests.support.repositories import (
    ARCH,
    DESIGN,
    PLAN,
    USER,
    append,
    as_windows_saves,
    header,
    journaled,
    program,
    read,
    write,
)

TASKS = f"{USER}/tasks/101-tasks.top-words"


def test_plan_lines():
    entries = read_plan(
        "## Slices\n"
        "2. [X] **Foundation** **(143) B (two)** — second\n"
        " 1. [ ] **(142) A**\n"
        "3. [~] **Unnumbered**: gone\n"
        "- [ ] **(150) Bulleted**\n\n"
        "```\n4. [ ] **(151) Example**\n```\n"
        "### NOTES on order\n#### Deeper\n5. [ ] **(152) Skipped**\n"
        "## More\n6. [ ] **(144) C** - third\n"
    )
    assert [tuple(vars(entry).values()) for entry in entries] == [
        (1, "Unnumbered", "gone", "deprecated"),
        (142, "A", "", "not_started"),
        (143, "B (two)", "second", "complete"),
        (144, "C", "third", "not_started"),
        (150, "Bulleted", "", "not_started"),
    ]


def test_a_line_that_only_looks_like_an_entry_is_named(sample):
    write(sample, PLAN, "---\na: b\n---\n1. [ ] (101) Top Words\n")
    with pytest.raises(UserError, match="word-counts.md: line 4: .* in bold"):
        find_slice(sample, "101")


@pytest.mark.parametrize(
    "line, fault",
    [
        ("1. [-] **(101) Top Words**", r"line 1: .* not \[-\]"),
        ("1. [ ] **(101)** Top Words, as **agreed**", "line 1: .* in bold"),
    ],
)
def test_an_entry_is_never_dropped_or_misnamed(line, fault):
    with pytest.raises(ValueError, match=fault):
        read_plan(line)


@pytest.mark.parametrize(
    "line",
    [
        "5. **(104) Name**",
        "5. [ ] Name",
        "### (104) Name",
        "| (104) | Name |",
    ],
)
def test_a_line_that_is_not_read_is_named(sample, line):
    write(sample, PLAN, f"1. [ ] **(101) Top**\n\n{line}\n\n- (101) comes first\n")
    warnings = []
    items = list_items(replace(sample, warn=warnings.append), "unfinished_slices")
    assert [item["index"] for item in items] == ["101"]
    assert len(warnings) == 1 and f'{PLAN}: line 3, "{line}"' in warnings[0]
    with pytest.raises(UserError, match="no slice .* line 3"):
        find_slice(sample, "104")


def test_a_dependency_that_is_not_read_is_named(sample):
    write(sample, DESIGN, "---\ndependencies: [100, the parser]\n---\n")
    warnings = []
    first, *_ = list_items(replace(sample, warn=warnings.append), "unfinished_slices")
    assert first["dependencies"] == ["100"] and '"the parser"' in warnings[0]


def test_an_underlined_heading_begins_a_section():
    text = "1. [ ] **(1) A**\n\nFuture Work\n---\n2. [ ] **(2) B**\n\nNow\n===\n3. [] **(3) C**"
    assert [entry.name for entry in read_plan(text)] == ["A", "C"]


def test_finds_a_slice_however_its_files_were_saved(sample):
    found = journaled(find_slice(sample, "101"))
    assert (found.project, found.slug) == ("tally", "top-words")
    assert (found.plan, found.architecture, found.design_file) == (PLAN, ARCH, DESIGN)
    for name in (PLAN, DESIGN):
        write(sample, name, as_windows_saves(read(sample, name)))
    assert find_slice(sample, "0101") == find_slice(sample, "top words") == found
    (sample.folder / PLAN).write_text("1. [ ] **(101) Top**", encoding="utf-16")
    with pytest.raises(UserError, match="not UTF-8"):
        find_slice(sample, "101")


def test_a_plan_is_found_by_its_entries_and_its_architecture_by_parent(sample):
    other = f"{USER}/architecture/200-slices.more.md"
    write(sample, other, f"---\nparent: {ARCH}\n---\n1. [ ] **(215) Far**\n")
    found = find_slice(sample, "215")
    assert (found.plan, found.architecture) == (other, ARCH)
    assert [
        item["index"] for item in list_items(sample, "unfinished_slices", "more")
    ] == ["215"]
    with pytest.raises(UserError, match="name one slice plan"):
        list_items(sample, "unfinished_slices", "")
    append(sample, other, "2. [ ] **(101) Clash**\n")
    with pytest.raises(UserError, match="more than once"):
        find_slice(sample, "101")


@pytest.mark.parametrize(
    "design, tasks, status",
    [
        ("Done", [], "complete"),
        ("in progress", [], "in_progress"),
        ("someday", [], "degraded"),
        ("[unclosed", [], "degraded"),
        ("complete", ["no boxes"], "not_started"),
        ("ready", ["- [x] a\n", "  - [ ] b\n"], "in_progress"),
        ("ready", ["- [x] a\n\n```\n- [ ] quoted\n```\n"], "complete"),
        ("ready", ["- [x] a\n\n1. [ ] b\n"], "in_progress"),
        ("ready", ["- [x] a\n- [] b\n"], "in_progress"),
        ("ready", ["- [x] a\n- [-] b\n"], "in_progress"),
        ("deferred", ["- [x] a\n"], "deferred"),
    ],
)
def test_status(sample, design, tasks, status):
    write(sample, DESIGN, f"---\nstatus: {design}\n---\n")
    for number, text in enumerate(tasks, 1):
        write(sample, f"{TASKS}-{number}.md", text)
    assert find_slice(sample, "101").status == status


def test_unfinished_slices(sample):
    items = list_items(sample, "unfinished_slices", "100")
    assert [(i["index"], i["title"], i["design_file"]) for i in items] == [
        ("101", "Top Words", DESIGN),
        ("102", "Stop Words", ""),
        ("103", "JSON Output", ""),
    ]


def test_unknown_things_name_the_choices(sample):
    with pytest.raises(UserError, match=r"100 \(Count Words\).*103 \(JSON Output\)$"):
        check_phase(sample, 4, "110")
    with pytest.raises(UserError, match=r"choose from: 100 \(word-counts\)"):
        list_items(sample, "unfinished_slices", "7")
    with pytest.raises(UserError, match=r"4 \(slice design\)"):
        check_phase(sample, 9, "101")


def test_a_slice_goes_through_its_phases(sample):
    with pytest.raises(UserError, match="phase 4 writes it"):
        prepare_phase(sample, 5, "102")
    inputs = [PLAN, ARCH]
    for phase, kind in ((4, "slices/102-slice"), (5, "tasks/102-tasks")):
        path = f"{USER}/{kind}.stop-words.md"
        prepared = journaled(prepare_phase(sample, phase, "102"))
        assert all(name in prepared.prompt for name in (path, "--ignore", *inputs))
        with pytest.raises(UserError, match="wrote no"):
            finish_phase(sample, prepared, time.time())
        write(sample, path, "---\nstatus: ready\n---\n")
        done = journaled(finish_phase(sample, prepared, time.time()))
        assert done.documents == (path,)
        assert "revision_number" not in header(sample, path)
        inputs = [path]
    for phase in (6, 7):
        prepared = prepare_phase(sample, phase, "102")
        assert path in prepared.prompt
        assert finish_phase(sample, prepared, time.time()).documents == ()


def test_the_early_phases_need_no_plan(plain):
    paths = (
        "project-guides/000-concept.project.md",
        "project-guides/001-initiative-plan.project.md",
        "architecture/120-arch.<name>.md",
        "architecture/120-slices.search.md",
    )
    for phase, path in enumerate(paths):
        prepared = prepare_phase(plain, phase, "120")
        assert path in prepared.prompt
        path = f"{USER}/{path.replace('<name>', 'search')}"
        write(plain, path, "text")
        assert finish_phase(plain, prepared, 0).documents == (path,)


def test_a_document_from_before_the_run_does_not_count(sample):
    prepared = prepare_phase(sample, 4, "101")
    with pytest.raises(UserError, match="as it was"):
        finish_phase(sample, prepared, time.time() + 60)


def test_the_stamp_counts_on_and_changes_nothing_else(sample):
    write(sample, DESIGN, "---\nrevision_number: 4\n---\nold\n")
    prepared = prepare_phase(sample, 4, "101")
    path = write(sample, DESIGN, "---\r\nstatus: ready # mine\r\n---\r\nnew\r\n")
    for _ in range(2):
        finish_phase(sample, prepared, 0, iteration=1)
        assert path.read_bytes() == (
            b"---\r\nstatus: ready # mine\r\nrevision_number: 5\r\n---\r\nnew\r\n"
        )
    write(sample, DESIGN, "bare")
    assert "no front matter" in finish_phase(sample, prepared, 0, 1).warnings[0]


@pytest.fixture
def forge(plain):
    """A workspace whose `cf` is a stand-in that logs its arguments."""
    entry = {"index": 7, "name": "Login", "status": "in_progress", "designFile": None}
    answers = {
        "get*": {"name": "shop", "fileArch": "005-arch.shop"},
        "list\\ slices*": {
            "entries": [entry, {**entry, "index": 8, "status": "complete"}]
        },
        "list\\ tasks*": [{"index": 7, "files": ["007-tasks.login.md"]}],
        "build*": {"context": "Built by cf"},
    }
    cases = (f"{k}) echo {shlex.quote(json.dumps(v))};;" for k, v in answers.items())
    program(plain, "bin/cf", f'echo "$*" >> calls\ncase "$*" in {" ".join(cases)} esac')
    path = f"{plain.folder}/bin:{plain.env['PATH']}"
    env = {**plain.env, "PATH": path, "SQUADRON_PROJECT_READER": "cf"}
    return Workspace(plain.folder, env)


def test_cf_supplies_slices_and_prompts(forge):
    found = find_slice(forge, "7")
    assert found.architecture == f"{USER}/architecture/005-arch.shop.md"
    assert found.task_files == (f"{USER}/tasks/007-tasks.login.md",)
    assert [item["index"] for item in list_items(forge, "unfinished_slices", "5")] == [
        "7"
    ]
    assert prepare_phase(forge, 4, "7").prompt == "Built by cf"
    calls = read(forge, "calls").splitlines()
    assert "list slices 5 --json" in calls
    assert calls[-3:] == ["set phase 4", "set slice 7", "build --json"]


@pytest.mark.parametrize(
    "script, message",
    [
        ("exit 127", "no cf is on PATH"),
        ("echo no project >&2; exit 1", "failed: no project"),
        ("echo hello", "did not print JSON"),
        ("echo {}", "unknown form"),
    ],
)
def test_cf_failures_name_their_cause(forge, script, message):
    program(forge, "bin/cf", script)
    with pytest.raises(UserError, match=message):
        find_slice(forge, "7")
