"""Summaries and compaction: what to ask for, where it goes, and how it comes back."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from squadron_gen.common.choices import WORDS
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import config_dir
from squadron_gen.common.values import Json, as_text, dig
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.prompt_texts import prompt, quoted_material
from squadron_gen.lifecycle.records import History, HistoryEntry
from squadron_gen.lifecycle.templates import compaction_template
from squadron_gen.lifecycle.workspace import Workspace

EMITS = WORDS["emit"]
_CLIPBOARDS = (
    ("pbcopy",),
    ("wl-copy",),
    ("xclip", "-selection", "clipboard"),
    ("xsel", "--clipboard", "--input"),
    ("clip.exe",),
)


@dataclass(frozen=True)
class Summary:
    """`show` and `rotate` are the two destinations that only the caller can reach."""

    text: str
    show: bool = False
    rotate: bool = False
    warnings: tuple[str, ...] = ()


def summary_instructions(
    workspace: Workspace, template: str, params: Mapping[str, Json]
) -> str:
    """A template's instructions with `{param}` filled in. Unknown names stay."""
    return _filled(compaction_template(workspace.folder, template), params)


def _filled(text: str, params: Mapping[str, Json]) -> str:
    values: dict[str, Json] = {"keep_section": "", "summarize_section": "", **params}
    return re.sub(
        r"\{([\w.-]+)\}", lambda found: as_text(values.get(found[1], found[0])), text
    ).strip()


def prepare_summary(
    workspace: Workspace,
    template: str,
    params: Mapping[str, Json],
    history: History | None = None,
) -> str:
    """The prompt. Give `history` to a model that has not seen the conversation."""
    instructions = summary_instructions(workspace, template, params)
    return _question(workspace, instructions, history)


def prepare_compact(
    workspace: Workspace,
    instructions: str | None,
    params: Mapping[str, Json],
    history: History | None = None,
) -> str:
    """The prompt for the summary that a compacted conversation starts again from."""
    template = as_text(workspace.setting("compact.template")) or "default"
    usual = _filled(as_text(workspace.setting("compact.instructions")), params)
    usual = usual or summary_instructions(workspace, template, params)
    own = instructions and f"Where they differ, follow this instead:\n\n{instructions}"
    return _question(workspace, sections(usual, own), history)


def compact_command(instructions: str | None) -> str:
    """What compacts the conversation of a Claude Code session."""
    return f"/compact {instructions or ''}".strip()


def finish_summary(
    workspace: Workspace, reply: str, emit: Sequence[Json] | None, pipeline: str
) -> Summary:
    """Send a summary to its files and the clipboard."""
    text = reply.strip()
    if not text:
        raise UserError("the model gave an empty summary")
    targets = list(emit or ["stdout"])
    warnings = []
    for target in targets:
        if not isinstance(target, dict) and target not in EMITS:
            raise UserError(f'cannot emit to "{target}"; {suggest(str(target), EMITS)}')
        try:
            if target == "clipboard":
                _copy(workspace, text)
            elif target == "file" or isinstance(target, dict):
                _save(workspace, text, target, pipeline)
        except UserError as error:
            # A later step may read a file that the pipeline names, and find an old one.
            if isinstance(target, dict):
                raise
            warnings.append(str(error))
    show, rotate = "stdout" in targets, "rotate" in targets
    return Summary(text, show, rotate, tuple(warnings))


def last_summary(history: History) -> str:
    """The summary that `restore: true` brings back."""
    for action in reversed(history.actions):
        if action.kind == "summary" and action.succeeded and action.text:
            return action.text
    raise UserError("there is no summary to restore; put a `summary` step before this")


def restore_text(summary: str) -> str:
    """What to put before the next prompt of a conversation that should know `summary`."""
    return prompt("restore", summary=summary)


def _question(workspace: Workspace, instructions: str, history: History | None) -> str:
    if history is None:
        return prompt("summary", source="this conversation", instructions=instructions)
    # Newest first, so that it is the oldest steps that a size limit cuts.
    items = [(f"{a.step}: {a.kind}", _account(a)) for a in reversed(history.actions)]
    record, _ = quoted_material(workspace, items)
    return sections(
        "## The record of the run, newest first",
        record or "No step has run yet.",
        prompt("summary", source="the record above", instructions=instructions),
    )


def _account(action: HistoryEntry) -> str:
    findings = action.review.findings if action.review else ()
    return sections(
        "Succeeded." if action.succeeded else "Failed.",
        action.verdict and f"Verdict: {action.verdict}",
        "\n".join(finding.headline for finding in findings),
        action.text,
    )


def _save(workspace: Workspace, text: str, target: Json, pipeline: str) -> None:
    if target == "file":
        name = layout.file_part(workspace.folder.name), layout.file_part(pipeline)
        path = config_dir() / "runs" / "summaries" / f"{'-'.join(name)}.md"
    else:
        path = workspace.path(as_text(dig(target, "file")))
    with git.locked(workspace):
        write_file(path, text + "\n")


def _copy(workspace: Workspace, text: str) -> None:
    for name, *args in _CLIPBOARDS:
        if not (program := shutil.which(name, path=workspace.env.get("PATH"))):
            continue
        with suppress(OSError, subprocess.SubprocessError):
            # No pipes: these programs leave a child behind that serves the clipboard.
            subprocess.run(
                [program, *args],
                input=text.encode(errors="replace"),
                env=workspace.env,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=10,
                check=True,
            )
            return
    names = ", ".join(name for name, *_ in _CLIPBOARDS)
    raise UserError(f"the summary was not copied: none of {names} reached a clipboard")
