"""The powers that an outsider's text must not reach, with one rule for each."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.policy import matching
from squadron_gen.analysis.policy.reach import Question
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.analysis.untrusted import steps
from squadron_gen.analysis.untrusted.flows import Flow, Trail
from squadron_gen.analysis.untrusted.inputs import Use, inputs_of, references
from squadron_gen.analysis.untrusted.scripts import Script
from squadron_gen.analysis.write_patterns import bounds_of, lifting_patterns
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.credentials import may_name_a_credential
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import folders_above
from squadron_gen.compiler import model
from squadron_gen.compiler.sandboxes import (
    Sandbox,
    command_sandbox,
    shell_sandbox,
    tool_sandbox,
)
from squadron_gen.compiler.sites import Site
from squadron_gen.syntax.diagnostics import Span

_OR_GATE = "or put a gate before it"
_OR_SHOW = "or put a gate that shows the text before it"
_APART = 'give the branches or items "isolate: worktree", or run them in turn'
_ENVIRONMENT = re.compile(r"([\w/-]*/)?\.venv(/|/\*\*)?")
# Programs that run a file or a package which they look for in the working folder.
_LAUNCHERS = ("python", "node", "npx", "npm", "pnpm", "yarn", "bun", "deno", "uv") + (
    *("poetry", "ruby", "bundle", "php", "go", "cargo", "make", "sh", "bash"),
)


class Fault(NamedTuple):
    """The text can reach a power. `power` follows the step's name, and a comma."""

    site: Site
    power: str
    trail: Trail
    fix: str
    # For a key at the top of the file that a run starts with, which no step can trust.
    span: Span | None = None


def _name(site: Site) -> str:
    return f'"{site.step.id}"'


def _to(site: Site, trail: Trail) -> Trail:
    """Ending with the step's id."""
    return (*(trail[:-1] if trail[-1] == _name(site) else trail), site.step.id)


def _way_in(flow: Flow, site: Site) -> Trail:
    trail = flow.reached[site]
    return _to(site, trail) if trail[-1] == _name(site) else trail


def unknown_files(flow: Flow) -> Iterator[Fault]:
    for site in filter(matching.is_unknown, flow.reached):
        power = "which calls a file that is known only at run time"
        yield Fault(
            site, power, _way_in(flow, site), "write the file's path as plain text"
        )


def settings(flow: Flow) -> Iterator[Fault]:
    narrow = f'take it from a reply whose "schema" has an enum there, {_OR_SHOW}'
    for site, readings in list(flow.readings.items()):
        for (_, (ref, key, use), _, is_of_file), trail in readings:
            if use is Use.SHELL_CODE:
                fix = f'remove "| raw", {_OR_SHOW}'
                yield Fault(site, "which runs it as shell code", trail, fix)
            elif use is Use.SETTING and not is_of_file:
                fix = "pass the value in the command itself" if key == "env" else ""
                is_shell = fix and isinstance(site.step.action, model.ShellCommand)
                fix = f"{fix}, {_OR_SHOW}" if is_shell else narrow
                yield Fault(site, f"which takes its {key} from it", trail, fix)
            elif use is Use.SETTING and site.caller:
                power = f"whose pipeline takes its {key} from it"
                yield Fault(site.caller, power, trail, narrow)
            elif use is Use.SETTING:
                fix = (
                    "take it out, and give the value to the steps that need it as text"
                )
                yield Fault(site, f"the pipeline's {key}", trail, fix, ref.span)


def full_shells(flow: Flow) -> Iterator[Fault]:
    for site in filter(matching.has_full_shell, flow.reached):
        fix = f'give {_name(site)} "permissions: sandboxed"'
        yield Fault(site, "which has a full shell", _way_in(flow, site), fix)


def tools(flow: Flow) -> Iterator[Fault]:
    for site in flow.reached:
        for tool in steps.tools_of(site):
            if tool.confirm is not None or tool_sandbox(site, tool):
                continue
            if isinstance(tool, model.CommandToolNode):
                power = f'whose tool "{tool.name}" is neither sandboxed nor confirmed'
                fix = (
                    f'add "permissions: sandboxed" or "confirm: true" to "{tool.name}"'
                )
            else:
                power = f'whose server "{tool.name}" is not confirmed'
                fix = f'add "confirm: true" to "{tool.name}"'
            yield Fault(site, power, _way_in(flow, site), fix)


def _edits_beside(flow: Flow, wanted: Collection[Site]) -> dict[Site, Trail]:
    """The wanted steps whose checkout another step may edit while they ask, or after."""
    found: dict[Site, Trail] = {}
    for editor, trail in flow.editors.items() if wanted else ():
        for site in filter(wanted.__contains__, flow.graph.paths.beside(editor)):
            found.setdefault(site, trail)
    return found


def confirmed_calls(flow: Flow) -> Iterator[Fault]:
    """A call's question shows the files as they were when it was put."""
    confirming = set(filter(steps.confirmed_powers, flow.reached))
    for site, trail in _edits_beside(flow, confirming).items():
        tool = steps.confirmed_powers(site)[0].name
        power = f'whose tool "{tool}" may run on edits made beside it, which nobody confirms'
        yield Fault(site, power, _to(site, trail), _APART)


def servers(flow: Flow) -> Iterator[Fault]:
    """A server starts with its step, and again after each call that has waited."""
    for site in flow.reached:
        trail = flow.on_edits.get(site) or flow.editors.get(site)
        for tool in steps.tools_of(site):
            if trail and _may_start_from_the_project(tool):
                power = f'whose server "{tool.name}" may start from the edited files'
                fix = "install the server outside the project, and name that program"
                yield Fault(site, power, _to(site, trail), fix)


def _may_start_from_the_project(tool: model.ToolNode) -> bool:
    if not (program := unparse(tool.options.get("command"))):
        return False
    if "/" in program and not program.startswith(("/", "$")):
        return True
    listed = tool.options.get("args")
    words = map(unparse, listed.items if isinstance(listed, model.ListOf) else ())
    script = next((word for word in words if not word.startswith("-")), "")
    is_launcher = program.rpartition("/")[2].rstrip("0123456789.") in _LAUNCHERS
    return is_launcher and not script.startswith("/")


def pushes(flow: Flow) -> Iterator[Fault]:
    paths, source = flow.graph.paths, flow.source
    if not (pushing := list(filter(_pushes, paths.sites))):
        return
    callers = [each.caller for each in source.arguments]
    origins = [*source.steps, *filter(None, callers)]
    question = Question(origins, flow.graph.gates.all, from_start=None in callers)
    unasked = paths.reach(question).starts
    for site in pushing:
        is_merge = ActionKind.MERGE_PULL_REQUEST in steps.kinds_of(site)
        trail = None if is_merge else flow.on_edits.get(site)
        if not steps.is_command(site):
            trail = trail or flow.editors.get(site)
        if trail or (site in unasked and site in flow.reached):
            verb = "merges" if is_merge else "pushes"
            way = _to(site, trail) if trail else _way_in(flow, site)
            fix = "put a gate before it"
            fix += "" if is_merge else ', or use a "pullRequest" step'
            if isinstance(site.step.action, model.Ask) and not site.step.ships:
                fix = 'add "confirm: true" to the tool that does so'
            yield Fault(site, f"which {verb} with no gate before it", way, fix)


def _pushes(site: Site) -> bool:
    kinds = steps.kinds_of(site)
    if ActionKind.PULL_REQUEST in kinds:
        return False
    action = site.step.action
    commands = [action] if isinstance(action, model.ShellCommand) else []
    for tool in steps.tools_of(site):
        if isinstance(tool, model.CommandToolNode) and tool.confirm is None:
            commands.append(tool.command)
    is_stated = site.step.ships or any(kind.has(Trait.SHIPS) for kind in kinds)
    return is_stated or any(Script(command).pushes for command in commands)


def merges(flow: Flow) -> Iterator[Fault]:
    """A merge takes the pull request's commit, so the gate has to have shown that."""
    graph = flow.graph
    merging = [
        (site, proposal)
        for site in graph.paths.sites
        for subtask in model.subtasks_of(site.step.action)
        if subtask.kind is ActionKind.MERGE_PULL_REQUEST
        for proposal in graph.pull_requests(site, subtask.arguments[0])
    ]
    for site, proposal in merging:
        if not isinstance(proposal, Site):
            continue
        gates = set(graph.gates_on(proposal))
        if proposal in flow.source.steps:
            trail: Trail = (flow.source.name,)
        elif ActionKind.PULL_REQUEST in steps.kinds_of(proposal):
            trail = flow.on_edits.get(proposal, ())
            trail = trail and (*trail, f"the pull request of {_name(proposal)}")
            changed = graph.unproposed(flow.editors, proposal)
            gates |= graph.gates.showing_files_of(proposal).difference(changed)
        else:
            continue
        if trail and site in graph.paths.reach(Question([proposal], gates)).starts:
            power = "which merges a commit that no gate has shown"
            fix = f'put a gate with "pullRequest: ${proposal.step.id}" before it'
            yield Fault(site, power, _to(site, trail), fix)


def commands(flow: Flow) -> Iterator[Fault]:
    for site in filter(steps.is_command, flow.graph.paths.sites):
        if command_sandbox(site):
            continue
        confine = f'add "permissions: sandboxed" to {_name(site)}'
        if trail := flow.on_edits.get(site):
            power = "which runs outside the sandbox"
            yield Fault(site, power, _to(site, trail), f"{confine}, {_OR_GATE}")
        elif trail := flow.runs_as_code(site):
            power = "which runs it as code outside the sandbox"
            yield Fault(site, power, trail, f"{confine}, {_OR_SHOW}")
        elif trail := _names_a_file(flow, site):
            power = "which writes a file of that name outside the sandbox"
            yield Fault(site, power, trail, f"{confine}, {_OR_SHOW}")
        elif trail := _runs_what_it_writes(flow, site):
            power = "which goes on outside the sandbox after it has written the text"
            fix = 'move the rest into a step of its own, with "permissions: sandboxed"'
            yield Fault(site, power, _to(site, trail), fix)


def _names_a_file(flow: Flow, site: Site) -> Trail | None:
    command, readings = site.step.action, flow.readings.get(site)
    if not (readings and isinstance(command, model.ShellCommand)):
        return None
    return readings[0][1] if flow.script(site, command).text_names_a_file else None


def _runs_what_it_writes(flow: Flow, site: Site) -> Trail | None:
    command = site.step.action
    runs_more = isinstance(command, model.ShellCommand) and Script(command).runs_more
    return flow.editors.get(site) if runs_more else None


def checks(flow: Flow) -> Iterator[Fault]:
    for site, trail in flow.rerun.items():
        if not command_sandbox(site):
            power = "a check that runs again outside the sandbox, before any gate asks"
            fix = f'add "permissions: sandboxed" to {_name(site)}'
            yield Fault(site, power, _to(site, trail), fix)


def hooks(flow: Flow) -> Iterator[Fault]:
    gates = flow.graph.gates
    committing = list(filter(steps.commits, flow.graph.paths.sites))
    beside = _edits_beside(flow, set(committing))
    for site in committing:
        if isinstance(site.step.action, model.Repeat):
            trail = flow.ending_on_edits.get(site) or flow.editors.get(site)
        else:
            trail = flow.on_edits.get(site) or flow.editors.get(site)
        # A phase commits after its checkpoint.
        asks_first = site in gates.all and ActionKind.PHASE in steps.kinds_of(site)
        if trail and (site in beside or not asks_first):
            power = "whose commit runs git's hooks outside the sandbox"
            fix = 'put a gate before it, or use a "pullRequest" step, which runs none'
            if site in beside:
                fix = _APART
            elif ActionKind.PHASE in steps.kinds_of(site):
                fix = f'add "checkpoint: always" to {_name(site)}'
            yield Fault(site, power, _to(site, trail), fix)


def worktrees(flow: Flow) -> Iterator[Fault]:
    paths = flow.graph.paths
    for site in (site for site in paths.sites if model.is_isolated(site.step)):
        before = flow.on_edits.get(site) or flow.editors.get(site)
        inside = (flow.editors.get(each) for each in paths.inside(site))
        # Another worker runs it again, on the files as the last one left them.
        any_edit = before or next(filter(None, inside), None)
        if any_edit and "setup" in model.isolate_of(site.step):
            power = "whose setup runs outside the sandbox, and again on a new worker"
            fix = 'make the command its first step, with "permissions: sandboxed"'
            yield Fault(site, power, _to(site, any_edit), fix)
        elif before:
            power = "whose worktrees run git's hooks outside the sandbox"
            yield Fault(site, power, _to(site, before), "put a gate before it")
        elif (trail := flow.ending_on_edits.get(site)) and not _is_proposed(flow, site):
            pushes = "merge" in model.isolate_of(site.step)
            power = "which commits with git's hooks, outside the sandbox"
            power += ", and on a worker pushes" * pushes
            fix = "end its steps with a gate"
            fix += ', or with a "pullRequest" step' * pushes
            yield Fault(site, power, _to(site, trail), fix)


def _is_proposed(flow: Flow, site: Site) -> bool:
    """Whether its work is not merged, and is all in a pull request by the time it ends."""
    if "merge" not in model.isolate_of(site.step):
        return False
    paths, gates = flow.graph.paths, flow.graph.gates
    inside = paths.inside(site)
    proposals = [s for s in inside if ActionKind.PULL_REQUEST in steps.kinds_of(s)]
    for editor in filter(flow.editors.__contains__, inside):
        own = [each for each in proposals if gates.is_over(each, editor)]
        barriers = {*own, *gates.showing_files_of(editor)}
        if site in paths.reach(Question([editor], barriers, is_in_files=True)).ends:
            return False
    return bool(proposals)


def _sandboxes(flow: Flow, site: Site) -> list[Sandbox]:
    """Those in which the text decides what runs."""
    if steps.is_command(site):
        is_steered = site in flow.on_edits or site in flow.rerun
        is_steered |= bool(flow.runs_as_code(site) or _runs_what_it_writes(flow, site))
        found = [command_sandbox(site)] if is_steered else []
        if any(found):
            found.append(Sandbox((), tuple(_secrets_passed(flow, site))))
    elif site in flow.reached:
        found = [shell_sandbox(site, options) for _, options in site.uses(Trait.WORKS)]
        found += (
            tool_sandbox(site, t) for t in steps.tools_of(site) if t.confirm is None
        )
        found.append(Sandbox((), tuple(_secrets_told(site))))
    else:
        found = []
    return [each for each in found if each]


def _secrets_passed(flow: Flow, site: Site) -> Iterator[str]:
    """Those that its own `env` takes under another name, from an argument or a transform."""
    waiting = [(site, ref) for ref in references(model.MapOf(site.step.env))]
    for reader, ref in waiting:
        origin, value = reader, None
        if ref.source == "env":
            # A declared one cannot be passed on in these ways.
            if reader is not site and may_name_a_credential(ref.name):
                yield ref.name
        elif ref.source == "arg" and (caller := reader.caller):
            if isinstance(call := caller.step.action, model.Call):
                origin, value = caller, call.args.get(ref.name)
        elif ref.source == "step":
            origin = flow.graph.paths.site(reader.caller, ref.target)
            if isinstance(transform := origin.step.action, model.Transform):
                value = transform.value
        earlier = [(origin, each) for each in references(value)]
        waiting += [each for each in earlier if each not in waiting]


def _secrets_told(site: Site) -> Iterator[str]:
    """Those that an agent has in its prompt, or may read in a key file."""
    if not steps.has(site, Trait.CALLS_MODEL):
        return
    declared = {name for each in site.outwards() for name in each.pipeline.secrets}
    for ref, key, _ in inputs_of(site):
        is_keylike = ref.source in ("env", "arg") and may_name_a_credential(ref.name)
        is_secret = is_keylike or (ref.source == "env" and ref.name in declared)
        if is_secret and key != "env" and not key.startswith("tool"):
            yield ref.name
    for _, options in site.uses(Trait.WORKS):
        if isinstance(files := options.get("allow_key_files"), model.Const):
            yield from map(str, files.value if isinstance(files.value, list) else ())


def secrets(flow: Flow) -> Iterator[Fault]:
    """One step can leave a secret in a file or in its output, for a later one to send."""
    paths = flow.graph.paths
    boxes = {site: _sandboxes(flow, site) for site in paths.sites}
    held = {s: [n for box in own for n in box.secrets] for s, own in boxes.items()}
    holders = [site for site, names in held.items() if names]
    senders = [site for site, own in boxes.items() if any(box.network for box in own)]
    if not (holders and senders):
        return
    # A check may run again at any later time.
    again = next((site for site in holders if site in flow.rerun), None)
    later = paths.reach(Question(holders)).starts
    later |= paths.reach(Question(holders, is_in_files=True)).starts
    for site in senders:
        holder = site if held[site] else later.get(site) or again
        holder = holder or (holders[0] if site in flow.rerun else None)
        edits = flow.on_edits.get(site) or flow.rerun.get(site)
        trail = _to(site, edits) if edits else _way_in(flow, site)
        if holder is site:
            power = f"which has both the secret {held[site][0]} and a network"
            yield Fault(site, power, trail, "take one of the two away")
        elif holder:
            secret = held[holder][0]
            power = f"which has a network, and can find {secret} where {_name(holder)} left it"
            fix = f'remove its "network", or take {secret} from {_name(holder)}'
            yield Fault(site, power, trail, fix)


def protected_paths(flow: Flow) -> Iterator[Fault]:
    root = flow.graph.paths.root
    for site, trail in flow.editors.items():
        is_bounded = not steps.is_command(site) or command_sandbox(site)
        lifted = lifting_patterns(bounds_of(site), root) if is_bounded else []
        if steps.is_command(site):
            # That is how packages are installed. One that is in use stays read-only.
            lifted = [each for each in lifted if not _ENVIRONMENT.fullmatch(each)]
        if lifted:
            power = f'which may change "{lifted[0]}", where it decides what runs next'
            yield Fault(site, power, trail, 'take that pattern out of "writes"')


def project_code(flow: Flow) -> Iterator[Fault]:
    """What runs beside the steps, before any gate can show an edit."""
    first = [site for site in flow.editors if site not in flow.on_edits]
    if not (editors := first or list(flow.editors)[:1]):
        return
    root = flow.graph.paths.root
    blocks = (root.deploy, *root.deploy.get("environments", {}).values())
    if any(block.get("setup") for block in blocks):
        power = 'on whose edits each new worker runs "deploy.setup"'
        fix = 'use "deploy.packages", or make the command a sandboxed step'
    elif manifest := _manifest_with_plugins(root.path):
        power = f"on whose edits the plugins of {manifest.name} run"
        fix = "make their work a sandboxed step, and take them out"
    else:
        return
    yield from (Fault(site, power, flow.editors[site], fix) for site in editors)


def _manifest_with_plugins(pipeline: Path) -> Path | None:
    # Imported here, since it brings in the built-in actions.
    from squadron_gen.hooks.manifest import plugin_names, project_manifest

    folder = pipeline.absolute().parent
    for each in (Path(), folder, *folders_above(folder)):
        # A run reports one that cannot be read.
        with suppress(UserError):
            if (manifest := project_manifest(each)) and plugin_names(manifest):
                return manifest
    return None


# Of a step's faults, that of the earliest rule is reported.
RULES: list[Callable[[Flow], Iterator[Fault]]] = [
    unknown_files,
    settings,
    full_shells,
    tools,
    confirmed_calls,
    servers,
    pushes,
    merges,
    commands,
    checks,
    hooks,
    worktrees,
    secrets,
    protected_paths,
    project_code,
]
