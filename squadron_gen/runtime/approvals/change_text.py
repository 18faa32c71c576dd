"""Put in words what a gate shows besides its question, for any place that shows it."""

from uuid import UUID

from squadron_gen.common.invisible import visible
from squadron_gen.runtime.values.gate import Gate, ShownChange


def headline(change: ShownChange) -> str:
    """It holds nobody's text unless the change has an `obstacle`."""
    if change.obstacle:
        return f"No change to files is shown or covered: {change.obstacle}"
    since = "the last yes" if change.is_since_yes else "the run began"
    if not change.count:
        return f"No file has changed since {since}"
    files = "1 file" if change.count == 1 else f"{change.count:,} files"
    return f"{files} changed since {since} (+{change.added:,} -{change.removed:,})"


def file_lines(change: ShownChange, most: int) -> list[str]:
    lines = []
    for file in change.files[:most]:
        is_binary = file["added"] is None
        counts = "binary" if is_binary else f"+{file['added']} -{file['removed']}"
        lines.append(f"{file['status']:<8}  {_on_one_line(file['path'])}  {counts}")
    if change.count > len(lines):
        lines.insert(
            0, f"This list is cut to {len(lines):,} of {change.count:,} files."
        )
    return lines


def check_lines(gate: Gate) -> list[str]:
    return [
        _on_one_line(f"{each['kind']} {each['step']}: {each['verdict']}")
        + (" (outdated)" if each.get("outdated") else "")
        for each in gate.checks
    ]


def summary(gate: Gate, most_files: int) -> str:
    """The headline, the files and the verdicts. It is empty if the gate shows none."""
    lines = []
    if change := gate.changes:
        lines = [headline(change), *(f"  {x}" for x in file_lines(change, most_files))]
    if pull := gate.pull_request:
        lines = [f"The change is commit {pull.commit[:12]} of {pull.url}"]
        lines += filter(None, [left_out_line(gate)])
    if checks := check_lines(gate):
        lines += ["Checks and reviews", *(f"  {line}" for line in checks)]
    return "\n".join(lines)


def left_out_line(gate: Gate) -> str:
    if not gate.left_out:
        return ""
    return _on_one_line(
        f"The run's checkout differs from that commit in {gate.left_out}. Checks may have"
        " seen those edits, but a yes does not cover them, and they are not merged."
    )


def diff_command(gate: Gate) -> str:
    """The one that prints the gate's whole patch. A token starts with its run's id."""
    return f"squadron runs diff {UUID(gate.token[:32])} --gate {gate.short_id}"


def first_lines(patch: str, most_lines: int, most_characters: int) -> str:
    """Whole lines, unless the first alone is too long."""
    if len(patch) > most_characters:
        patch = patch[: patch.rfind("\n", 0, most_characters) + 1 or most_characters]
    *kept, _ = patch.split("\n", most_lines)
    return "".join(f"{line}\n" for line in kept) if len(kept) == most_lines else patch


def _on_one_line(text: str) -> str:
    return visible(text.replace("\n", r"\n").replace("\t", r"\t"))
