"""Draw a pipeline as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from squadron_gen.analysis.gates import on_reject
from squadron_gen.analysis.policy.states import ConditionReader, StepEnding
from squadron_gen.analysis.step_paths import find_step_path
from squadron_gen.analysis.unparsing import unparse, unparse_condition
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler.inherited import own_permissions
from squadron_gen.compiler.model import (
    Ask,
    Best,
    Branch,
    Call,
    Const,
    End,
    Finally,
    GateNode,
    Group,
    ListOf,
    Loop,
    Parallel,
    Pipeline,
    PythonNode,
    Repeat,
    ShellCommand,
    StepNode,
    Steps,
    Subtask,
    Subtasks,
    Text,
    WaitNode,
    bodies,
    child_of,
    family,
    grants_of,
    is_isolated,
    isolate_of,
    rounds_of,
)
from squadron_gen.compiler.stops import heeded_gates, stopping_gates
from squadron_gen.compiler.untrusted import has_sources, reads_from_anyone

_AGENT, _CHOICE, _ROUND = ("[[", "]]"), ("{", "}"), ("((", "))")
_SHAPES = {
    **dict.fromkeys(["spawn", "dispatch", "review", "summary", "compact"], _AGENT),
    **dict.fromkeys(["design", "tasks", "implement"], _AGENT),
    "fan_out": ("[/", "/]"),
    "each": _ROUND,
    "gate": _CHOICE,
    "branch": _CHOICE,
    "parallel": ("[/", "/]"),
    "loop": _ROUND,
    "wait": ("([", "])"),
    **dict.fromkeys(["fail", "stop"], ("(((", ")))")),
}
_COLOURS = {
    "completed": "fill:#d3f0d8,stroke:#2e7d32,color:#111",
    "failed": "fill:#fad4d4,stroke:#c62828,color:#111",
    "skipped": "fill:#ececec,stroke:#888,color:#666,stroke-dasharray:4 3",
    "waiting_approval": "fill:#ffeeb3,stroke:#b98900,color:#111",
    "unreached": "fill:#fff,stroke:#bbb,color:#888",
}
_UNTRUSTED = "stroke:#e65100,stroke-width:4px"
# All that Mermaid, its Markdown, its formulas or HTML could read as more than text.
_SPECIAL = re.compile(
    r"""[^\w .,'?!=/(){}$:-] | \$(?=\$) | (?<![^\W_])_ | _(?![^\W_]) | :(?!\ )
    | ^- | (?<=\d)[.)](?=\ ) | (?<=direction)\ """,
    re.VERBOSE,
)
_LONGEST_LABEL = 120
_APPROVED, _REJECTED, _STOPPED = "approved", "rejected", "stopped"
_ITEM_FAILS = "the item fails"


class _Exit(NamedTuple):
    """A node that the next step follows, and what to write on the way."""

    node: str
    label: str = ""


class _Rejection(NamedTuple):
    """A gate at which a no stops what follows."""

    node: str
    gate: StepNode
    # The calls that it stands in. Only steps of the same file can read it.
    calls: Steps


def draw(pipeline: Pipeline, statuses: Mapping[str, str] | None = None) -> str:
    """`statuses` are a run's, by address. A step that ran often shows its last."""
    chart = _Chart(pipeline)
    chart.add(f"__start([{_quoted(pipeline.name)}])")
    exits = chart.steps(pipeline.main_steps, (), [_Exit("__start")])
    exits = [*chart.with_rejections(exits, since=0), *chart.take_ends()]
    if pipeline.finally_steps:
        early = _Exit("__start", "on failure or cancellation")
        exits = chart.steps(pipeline.steps[-1:], (), [*exits, early])
        exits += chart.take_ends()
    chart.add('__end(["end"])')
    chart.join(exits, "__end")
    # Mermaid puts a node in the first subgraph to mention it, so edges come last.
    lines = ["graph TD", *chart.lines, *chart.edges]
    if has_sources(pipeline):
        lines += _marking(pipeline, chart)
    if statuses is not None:
        lines += _colouring(pipeline, chart, statuses)
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    text = " ".join(text.split()) or "-"
    text = text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}..."
    return '"' + _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text) + '"'


def _marking(pipeline: Pipeline, chart: "_Chart") -> Iterator[str]:
    """A border for each step that untrusted text reaches. A run's colours fill it."""
    # Imported here, so that other pipelines do not pay for it.
    from squadron_gen.analysis.untrusted.proof import reached_steps

    reached = reached_steps(pipeline)
    if not (nodes := [node for chain, node in chart.nodes.items() if chain in reached]):
        return
    sources = dict.fromkeys(name for names in reached.values() for name in names)
    legend = f"a thick border: reached by text from {', '.join(sources)}"
    yield f"  __untrusted[{_quoted(legend)}]"
    yield f"  classDef untrusted {_UNTRUSTED}"
    yield f"  class {','.join(nodes)},__untrusted untrusted"


def _colouring(
    pipeline: Pipeline, chart: "_Chart", statuses: Mapping[str, str]
) -> Iterator[str]:
    latest = dict.fromkeys([*chart.nodes.values(), *chart.checkpoints], "unreached")
    for address, status in statuses.items():
        if (route := find_step_path(pipeline, address)) and not route.is_cut_short:
            node = chart.nodes[route.steps]
            if route.action == "checkpoint" and f"{node}_ask" in latest:
                latest[f"{node}_ask"] = status
            elif not route.action:
                latest[node] = status
    for status, style in _COLOURS.items():
        if chosen := [node for node, found in latest.items() if found == status]:
            yield f"  classDef {status} {style}"
            yield f"  class {','.join(chosen)} {status}"


class _Chart:
    def __init__(self, pipeline: Pipeline) -> None:
        self._conditions = {
            each: ConditionReader(each, {}) for each in family(pipeline)
        }
        self._pipeline = pipeline
        self._rejections: list[_Rejection] = []
        self.lines: list[str] = []
        self.edges: list[str] = []
        # By the step and its containers, since a file may be called more than once.
        self.nodes: dict[Steps, str] = {}
        self.checkpoints: list[str] = []
        # The `fail` and `stop` steps that have yet to be led to an end.
        self._ends: list[_Exit] = []
        self._depth = 1

    def add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def join(self, exits: list[_Exit], to: str, condition: str = "") -> None:
        for node, label in exits:
            text = ", ".join(filter(None, (label, condition)))
            arrow = f"-.->|{_quoted(text)}|" if text else "-->"
            self.edges.append(f"  {node} {arrow} {to}")

    @contextmanager
    def box(self, name: str, title: str) -> Iterator[None]:
        self.add(f"subgraph {name}[{_quoted(title)}]")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("end")

    def steps(self, steps: Steps, around: Steps, exits: list[_Exit]) -> list[_Exit]:
        since, first_end = len(self._rejections), len(self._ends)
        for step in steps:
            chain = (*around, step)
            node = self.nodes[chain] = f"s{len(self.nodes) + 1}"
            condition = f"if {unparse_condition(step.when)}" if step.when else ""
            if isinstance(step.action, Finally):
                exits = self.with_rejections(exits, since)
            elif step.kind == "outputs":
                exits = self._ways_to_outputs(chain, exits, since, first_end)
            self.join(self._ways_to(chain, exits, since), node, condition)
            is_git = step.kind == "branch" and isinstance(step.action, Subtasks)
            left, right = _SHAPES.get("" if is_git else step.kind, ("[", "]"))
            shape = f"{node}{left}{_quoted(_label(step))}{right}"
            if bodies(step) or child_of(step):
                with self.box(f"{node}_box", _title(step)):
                    self.add(shape)
                    exits = self._inside(chain, node)
            elif isinstance(step.action, End):
                self.add(shape)
                # The run goes on from before it, if its condition does not hold.
                exits = exits if step.when else []
                self._ends.append(_Exit(node, _how_it_ends(chain)))
            else:
                self.add(shape)
                exits = [_Exit(node, _APPROVED if _needs_yes(step) else "")]
                if stopping_gates(step) and on_reject(step):
                    self._rejections.append(_Rejection(node, step, _calls(around)))
            exits = self._rounds(step, node, self._checkpoint(step, node, exits))
            exits = self._restart(chain, node, exits)
        return exits

    def take_ends(self) -> list[_Exit]:
        ends, self._ends = self._ends, []
        return ends

    def with_rejections(self, exits: list[_Exit], since: int) -> list[_Exit]:
        """With the ways from each no so far, for where the steps that it stops end."""
        nodes = dict.fromkeys(each.node for each in self._rejections[since:])
        del self._rejections[since:]
        # From a gate that is the last step, either answer leads here.
        ways = [_Exit(e.node) if e.node in nodes else e for e in exits]
        left = [node for node in nodes if _Exit(node) not in ways]
        return [*ways, *(_Exit(node, _REJECTED) for node in left)]

    def _ways_to_outputs(
        self, chain: Steps, exits: list[_Exit], since: int, first_end: int
    ) -> list[_Exit]:
        """A no and a `stop` lead here too, and then on past the steps of a caller."""
        node, rejections = self.nodes[chain], self._rejections[since:]
        exits = self.with_rejections(exits, since)
        self._rejections += [each._replace(node=node) for each in rejections]
        ends = self._ends[first_end:]
        stops = [end for end in ends if end.label == _STOPPED]
        self._ends[first_end:] = [end for end in ends if end not in stops]
        if stops and _calls(chain):
            self._ends.append(_Exit(node, _STOPPED))
        return [*exits, *stops]

    def _ways_to(self, chain: Steps, exits: list[_Exit], since: int) -> list[_Exit]:
        """With the way from each no after which this step still runs."""
        step, calls = chain[-1], _calls(chain[:-1])
        heeded = heeded_gates(step)
        file = (child_of(calls[-1]) if calls else None) or self._pipeline
        for node, gate, its_calls in self._rejections[since:] if heeded else ():
            if its_calls != calls or gate.number not in heeded:
                continue
            if _Exit(node, _APPROVED) in exits:
                exits = [_Exit(node) if e.node == node else e for e in exits]
            elif self._conditions[file].may_be(
                step.when or Const(True), True, gate.number, StepEnding.REJECTED
            ):
                exits = [*exits, _Exit(node, _REJECTED)]
        return exits

    def _checkpoint(self, step: StepNode, node: str, exits: list[_Exit]) -> list[_Exit]:
        if not (isinstance(step.action, Subtasks) and step.action.checkpoint):
            return exits
        label = f"checkpoint {unparse(step.action.checkpoint)}"
        self.join(exits, ask := self._ask(node, label))
        return [_Exit(ask)]

    def _rounds(self, step: StepNode, node: str, exits: list[_Exit]) -> list[_Exit]:
        if not ((rounds := rounds_of(step)) and rounds.until):
            return exits
        ends = [_Exit(each.node) for each in exits]
        label = f"until {unparse(rounds.until)} (at most {unparse(rounds.most)} rounds)"
        label += f", then {unparse(rounds.accept_if)} will do" * bool(rounds.accept_if)
        self.join(ends, node, label)
        if rounds.on_exhaust in ("fail", "skip") or f"{node}_ask" in self.checkpoints:
            return exits
        self.join(ends, ask := self._ask(node, "checkpoint"), "out of rounds")
        return [*exits, _Exit(ask)]

    def _ask(self, node: str, label: str) -> str:
        self.checkpoints.append(name := f"{node}_ask")
        self.add(f"{name}{{{_quoted(label)}}}")
        return name

    def _inside(self, chain: Steps, node: str) -> list[_Exit]:
        step, exits = chain[-1], list[_Exit]()
        match step.action:
            case Call(target=Pipeline(steps=steps)):
                return self.steps(steps, chain, [_Exit(node)])
            case Parallel(branches=branches):
                for number, (name, steps) in enumerate(branches.items()):
                    with self.box(f"{node}_{number}", name):
                        exits += self.steps(steps, chain, [_Exit(node)])
                return exits
            case Group(steps=steps):
                return self.steps(steps, chain, [_Exit(node)])
            case Branch(arms=arms):
                if arms[-1][0] != Const(True):
                    arms = (*arms, (Const(True), ()))
                for test, steps in arms:
                    label = (
                        "otherwise" if test == Const(True) else unparse_condition(test)
                    )
                    exits += self.steps(steps, chain, [_Exit(node, label)])
                return exits
        since, first_end = len(self._rejections), len(self._ends)
        for steps in bodies(step):
            exits += self.steps(steps, chain, [_Exit(node, _way_in(step))])
        if _outlasts_failed_item(step):
            inner = self._ends[first_end:]
            self._ends[first_end:] = [end for end in inner if end.label != _ITEM_FAILS]
            self.join([end for end in inner if end.label == _ITEM_FAILS], node)
        if isinstance(step.action, Loop | Finally):
            # A no ends one item, or the clean-up, and stops nothing after that.
            exits = self.with_rejections(exits, since)
        if label := _way_back(step):
            self.join(
                [e if e.label == _REJECTED else _Exit(e.node) for e in exits],
                node,
                label,
            )
            exits = [each for each in exits if each.label != _REJECTED]
        return exits

    def _restart(self, chain: Steps, own: str, exits: list[_Exit]) -> list[_Exit]:
        if not (restart := chain[-1].restart):
            return exits
        # The target stands beside this step, or beside a branch that holds it.
        target = next(
            node
            for other, node in reversed(self.nodes.items())
            if other[-1].number == restart.target
            and other[:-1] == chain[: len(other) - 1]
        )
        always = restart.when == Const(True)
        test = "" if always else f" if {unparse_condition(restart.when)}"
        then = ", then fail" * (restart.on_exhaust == "fail")
        ends = [_Exit(each.node) for each in exits]
        self.join(ends, target, f"restart{test} (at most {restart.limit}{then})")
        if restart.on_exhaust != "ask" or f"{own}_ask" in self.checkpoints:
            return exits
        self.join(ends, ask := self._ask(own, "checkpoint"), "out of restarts")
        return [*exits, _Exit(ask)]


def _needs_yes(step: StepNode) -> bool:
    return on_reject(step) == "fail" or bool(on_reject(step) and stopping_gates(step))


def _outlasts_failed_item(step: StepNode) -> bool:
    loop = step.action
    return isinstance(loop, Loop) and (loop.goes_past_failures or loop.best is not None)


def _how_it_ends(chain: Steps) -> str:
    if chain[-1].kind == "stop":
        return _STOPPED
    return _ITEM_FAILS if any(map(_outlasts_failed_item, chain)) else "failed"


def _calls(around: Steps) -> Steps:
    return tuple(filter(child_of, around))


def _title(step: StepNode) -> str:
    is_apart = is_isolated(step)
    is_kept = "merge" in isolate_of(step)
    return _kind(step) + ", in worktrees" * is_apart + ", not merged" * is_kept


def _kind(step: StepNode) -> str:
    if child := child_of(step):
        return child.path.name
    if isinstance(step.action, Loop) and step.action.fan_in:
        return f"fan_out: {unparse(step.action.fan_in)}"
    return step.kind


def _label(step: StepNode) -> str:
    label = step.description.strip() or step.id
    subtasks = step.action.subtasks if isinstance(step.action, Subtasks) else ()
    if isinstance(step.action, Repeat) and step.action.resolve:
        subtasks = (step.action.resolve,)
    more = [
        (
            f"review: {unparse(subtask.arguments[0])}"
            if subtask.kind is ActionKind.REVIEW
            else subtask.kind
        )
        for subtask in subtasks
        if subtask.kind.has(Trait.JUDGES | Trait.COMMITS | Trait.FORGE)
        or subtask.kind is ActionKind.RESOLVE
    ]
    for asker in [step.action] if isinstance(step.action, Ask) else subtasks:
        if isinstance(models := asker.options.get("fallback"), ListOf) and models.items:
            more.append(f"fallback: {', '.join(map(unparse, models.items))}")
    more += ["sh"] * (isinstance(step.action, ShellCommand) and not step.action.is_bash)
    match step.action:
        case WaitNode(duration=duration):
            more.append(f"wait {unparse(duration)}")
        case ShellCommand(every=every) if every:
            more.append(f"poll every {unparse(every)}")
        case PythonNode(call=call):
            more.append(call)
        case Loop(options={"max_flagged": most}):
            more.append(f"stops at {unparse(most)} flagged")
        case Loop(goes_past_failures=True) if step.kind == "loop":
            more.append("goes on past failed items")
        case Loop(best=Best(prefer, score)):
            more.append(f"keeps the {prefer} {unparse(score) if score else 'to pass'}")
        case End(message=message):
            more.append(f"{step.kind}: {unparse(message)}")
        case GateNode(options={"approvals": approvals}):
            more.append(f"{unparse(approvals)} approvals on the pull request")
        case GateNode(options={"pull_request": _}):
            more.append("on the pull request")
    more += ["a no fails the run"] * (on_reject(step) == "fail")
    more += ["check"] * step.check
    more += ["ships"] * step.ships
    more += ["untrusted"] * (step.untrusted or reads_from_anyone(step))
    more += (f"trusts {source}" for source in step.trusts)
    more += [f"rerun: {step.rerun}"] if step.rerun else []
    more += _tool_notes(step)
    return f"{label} ({', '.join(more)})" if more else label


def _tool_notes(step: StepNode) -> list[str]:
    options = step.action.options if isinstance(step.action, Ask) else {}
    found = ["sandboxed"] * (own_permissions(step, options) == "sandboxed")
    found += [f"network: {' '.join(step.network)}"] if step.network else []
    found += (f"budget: {unparse(limit)} {unit}" for unit, limit in step.budget.items())
    if step.writes is not None:
        found.append(f"writes: {' '.join(step.writes) or 'nothing'}")
    names = [
        name + " with confirm" * bool(tool and tool.confirm is not None)
        for name, tool, _ in grants_of(step)
    ]
    return [*found, f"tools: {', '.join(names)}"] if names else found


def _way_in(step: StepNode) -> str:
    match step.action:
        case Loop(fan_in=str() | Text(), source=None, over=ListOf(items=models)):
            return ", ".join(map(unparse, models))
        case Loop(fan_in=str() | Text(), source=Subtask(arguments=(pool, count))):
            return f"{unparse(count)} from {unparse(pool)}"
    return ""


def _way_back(step: StepNode) -> str:
    """What the edge from the end of a container to its start says, if it has one."""
    match step.action:
        case Loop(fan_in=None, source=None, over=over, item=item):
            return f"next {item} of {unparse(over)}"
        case Loop(fan_in=None, item=item):
            return f"next {item}"
    return ""
