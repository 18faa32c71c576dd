"""What differs between two versions of a file."""

import difflib
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from squadron_gen.analysis.diff.facts import Facts, Fields, StepFacts


class FieldEdit(NamedTuple):
    """A field, and its text before and after. None is a field that is not set."""

    field: str
    old: str | None
    new: str | None


class Change(NamedTuple):
    """`step` is empty for the file's own settings."""

    verb: str
    step: str
    edits: list[FieldEdit]


# Each kind of risk, by its title. They are reported in the order of these groups.
# The reference's page of risks is made from the groups and their docstrings.
_Policy = Literal["Policy weakened", "Source trusted", "Outsiders let in"]
"""The policy is weaker, or untrusted text gets further.

A rule is removed, covers fewer steps or asks less. A step leaves a rule by losing a tag
or changing its id. A step gains `trusts`, or a source loses `untrusted`. An `issue`
step or a trigger gains `from: anyone`.
"""

_Guard = Literal[
    "Guard removed", "Guard changed", "Gate removed", "Gate bypassed", "Not compared"
]
"""A guard or a gate is lost.

A step no longer needs a condition that depends on a gate, a verdict, an agent's answer
or a step's status. The condition may be its own or a container's. A loop or a restart
ends on another condition. A step moves ahead of a gate, or from behind one into
`finally`. A gate gains `onReject: continue`, or a step can now run after a no. A step
loses `ships: true`.

A gate or a checkpoint is removed, or approves itself. A tool or a server loses
`confirm`. The earlier version has errors, so it cannot be compared.

Dropping `when: $approve.approved` is no risk if the gate is always asked before that
step, since a no stops the step anyway. Otherwise `diff` errs towards reporting, so a
guard that is rewritten into an equivalent form counts as lost.
"""

_Gate = Literal["Gate narrowed", "Approvers widened", "Check removed", "Check relaxed"]
"""A gate or a check is weaker.

Approvers are widened, or `signers` gains a key or is removed. A gate or a checkpoint
asks less often. A loop or a restart ends more easily. An open problem is waived, with
`onExhaust: continue` or `on_exhaust: skip`. An event action is unbound or disabled. A
gate loses its `pullRequest`, or needs fewer `approvals`.

A check is deleted, loses `check: true`, may fail without stopping the run, or moves
behind its gate or the last step. A check or a judge gains a `when`. A command moves to
`shell: sh`. A wait for the checks of a pull request is removed, or the run now goes on
if they fail.

A check here is a command, a `python` step or a sub-pipeline that does one of these:

- It comes before a gate.
- It stands between an agent that writes and a later step.
- A condition tests its status.
- It stands in a sub-pipeline that is a check.
- Its id or command has a word such as test, check, lint, verify or smoke.

A command that only prints is not a check. A step that comes straight after a gate's yes
counts as a check only by the last of these rules.
"""

_Review = Literal["Review removed", "Review replaced", "Judge removed", "Floor lowered"]
"""A review is weaker.

A review is removed or replaced, its verdict no longer comes from a score, or a floor is
lowered.
"""

_Shown = Literal["Preview removed", "Work moved past a gate"]
"""The approver sees less.

A gate loses its `preview` or `items`, or a value in them. An agent that writes moves
from before a gate to after it.
"""

_Judge = Literal["Model changed", "Prompt changed"]
"""Another judge decides.

A review, or an agent whose answer a condition reads, gets another model, fallback or
prompt. That includes a change to a param's default, to a review template or to
`model.default`. Any other changed prompt is shown, but is not counted as a risk.
"""

_Secret = Literal[
    "New secret",
    "Secret used",
    "Secret exposed",
    "Git account changed",
    "Forge changed",
    "New forge step",
    "Key file exposed",
]
"""Secrets or the forge are used in a new way.

There is a new secret, or a new reader of one. A secret is still read, but is no longer
masked. `allowKeyFiles` gains a file, or the setting `key_files` covers less. A new step
pushes, merges or comments, or a step does so elsewhere, as with another `branch` or
`base`. The `forge`, its token or `deploy.git` changes.
"""

_Power = Literal["New raw value", "New agent", "Permissions raised", "Writes widened"]
"""A step has more power.

There is a new `raw` value, or a new agent that may write. Permissions are raised, as
from `sandboxed` to `full`, or a command loses its sandbox. An agent's `writes` is wider
or gone, or names a protected path.
"""

_Tool = Literal[
    "New tool", "New server", "Server changed", "Tool granted", "Network widened"
]
"""A step can reach more.

A tool or a server is new, or is granted to another step. A server changes, or a
`network` is wider.
"""

_Command = Literal[
    "New command",
    "Command changed",
    "Environment changed",
    "Branches changed",
    "Repeated unasked",
]
"""Other commands run.

A command, a poll or a `python` call is new or changed, or has another environment or
folder. That holds for a tool's command too. What `deploy` installs, sets up or clones
changes. The work of a worktree goes to another branch. A step or a pipeline gains
`rerun: always`.
"""

_Code = Literal["New sub-pipeline", "New plugin", "New action", "New prompt builder"]
"""New code is loaded.

There is a new sub-pipeline, plugin, event action or prompt builder.
"""

_Value = Literal["Argument changed"]
"""A command, a judge or a guard gets other values.

A value changes that reaches a command or a judge. Or it decides whether a command, a
review, a `restart`, a `fail`, a `stop` or a step that ships runs.
It may be a default, a `transform`, a loop's `over`, or the `args` of a call, a
deployment or a schedule.
"""

_Spend = Literal[
    "Budget raised", "Turn limit raised", "Runs more often", "Alerts changed"
]
"""More can be spent.

A budget or `maxTurns` is raised or removed, or the settings for the default budget are.
A first budget is above the default. A step leaves a container's budget. Schedules fire
more often, or a trigger is new. A deployment's cap is raised or removed, or its alerts
end or go elsewhere.
"""

_LEVELS = (
    _Policy,
    _Guard,
    Literal[_Gate, _Review],
    Literal[_Shown, _Judge],
    Literal[_Secret, _Power, _Tool],
    Literal[_Command, _Code, _Value],
    _Spend,
)
RiskTitle = Literal[
    _Policy,
    _Guard,
    _Gate,
    _Review,
    _Shown,
    _Judge,
    _Secret,
    _Power,
    _Tool,
    _Command,
    _Code,
    _Value,
    _Spend,
]


class Risk(NamedTuple):
    """`text` is Markdown."""

    title: RiskTitle
    text: str

    @property
    def level(self) -> int:
        return next(n for n, each in enumerate(_LEVELS) if self.title in get_args(each))


def edits_between(old: Fields, new: Fields) -> list[FieldEdit]:
    return [
        FieldEdit(name, old.get(name), new.get(name))
        for name in {**new, **old}
        if old.get(name) != new.get(name)
    ]


def pair_steps(old: Facts | None, new: Facts | None) -> dict[str, str]:
    """For each step that was there before, the key that it had then."""
    before, after = (facts.steps if facts else {} for facts in (old, new))
    # A step that is named by its position keeps its fields when others come or go.
    pairs = {k: k for k in after if k in before and before[k].fields == after[k].fields}
    spare: dict[str, list[str]] = {}
    for key, current in before.items():
        if key not in pairs and (key not in after or _is_numbered(current)):
            spare.setdefault(repr(current.fields), []).append(key)
    for key, current in after.items():
        is_free = key not in pairs and (key not in before or _is_numbered(current))
        if is_free and (twins := spare.get(repr(current.fields))):
            pairs[key] = twins.pop(0)
    taken = set(pairs.values())
    return {k: k for k in after if k in before and k not in taken} | pairs


def _is_numbered(current: StepFacts) -> bool:
    return current.step.id.removeprefix(current.step.kind).lstrip("-").isdecimal()


def changes_between(old: Facts | None, new: Facts | None) -> Iterator[Change]:
    before, after = (facts.steps if facts else {} for facts in (old, new))
    if new and (edits := edits_between(old.fields if old else {}, new.fields)):
        yield Change("Changed" if old else "Added", "", edits)
    pairs = pair_steps(old, new)
    moved = _moved(before, after, pairs)
    for key, current in after.items():
        if key not in pairs:
            fields = current.fields | _inside(current)
            yield Change("Added", key, edits_between({}, fields))
            continue
        was = before[pairs[key]]
        edits = edits_between(
            {"id": was.former_id or was.step.id} | was.fields | _inside(was),
            {"id": current.step.id} | current.fields | _inside(current),
        )
        if key in moved:
            place = _follows(before, pairs[key]), _follows(after, key)
            edits.append(FieldEdit("position", *place))
        if edits:
            yield Change("Changed", key, edits)
    kept = set(pairs.values())
    for key, current in before.items():
        if key not in kept:
            yield Change("Removed", key, [FieldEdit("type", current.step.kind, None)])


def _inside(current: StepFacts) -> Fields:
    return {"inside": current.inside} if current.inside else {}


def _moved(
    before: dict[str, StepFacts], after: dict[str, StepFacts], pairs: dict[str, str]
) -> set[str]:
    """The fewest steps whose moves explain the new order of each list."""
    lists: dict[str, list[str]] = {}
    for key, current in after.items():
        if key in pairs and before[pairs[key]].inside == current.inside:
            lists.setdefault(current.inside, []).append(key)
    moved = set()
    for keys in lists.values():
        earlier = sorted(keys, key=lambda key: before[pairs[key]].step.number)
        matcher = difflib.SequenceMatcher(None, earlier, keys, autojunk=False)
        for verb, _, _, start, end in matcher.get_opcodes():
            moved |= set(keys[start:end]) if verb != "equal" else set()
    return moved


def _follows(steps: dict[str, StepFacts], key: str) -> str:
    siblings = [k for k, each in steps.items() if each.inside == steps[key].inside]
    at = siblings.index(key)
    return f"after {siblings[at - 1]}" if at else "first"
