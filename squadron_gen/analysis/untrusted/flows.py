"""Follow the text of one source through values, files and conversations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from squadron_gen.analysis.policy.reach import Paths, Question, Reached
from squadron_gen.analysis.untrusted import steps
from squadron_gen.analysis.untrusted.gates import Gates, pull_request_of
from squadron_gen.analysis.untrusted.inputs import (
    Input,
    Use,
    inputs_of,
    references,
    settings_of,
)
from squadron_gen.analysis.untrusted.scripts import Script
from squadron_gen.analysis.untrusted.sources import Source
from squadron_gen.analysis.untrusted.values import Hops, Maker, Values
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler import model
from squadron_gen.compiler.sandboxes import Sandbox, command_sandbox
from squadron_gen.compiler.sites import Site

# In words, the way from a source, which comes first.
Trail = tuple[str, ...]
_Key = TypeVar("_Key", bound=Hashable)

# A check in such a sandbox can do no harm when it runs again.
_SEALED = Sandbox(network=(), secrets=())
_KEEPS_NOTES = {ActionKind.SUMMARY, ActionKind.COMPACT, ActionKind.RESTORE}
_READS_HISTORY = {*_KEEPS_NOTES, ActionKind.DEVLOG}


class Reading(NamedTuple):
    site: Site
    input: Input
    hops: Hops
    # Whether it is a key at the top of the file, whose first step `site` is.
    is_of_file: bool = False


class Graph:
    """What is the same for every source of a pipeline."""

    def __init__(self, paths: Paths) -> None:
        self.paths, self.gates = paths, Gates(paths)
        self.readings = defaultdict[Maker, list[Reading]](list)
        self._unapproved = Values(paths, None)
        values = Values(paths, self.gates)
        for site in paths.sites:
            is_first = site.step is site.pipeline.steps[0]
            of_file = settings_of(site.pipeline) if is_first else []
            for each in (*inputs_of(site), *of_file):
                for maker, hops in values.makers(site, each.ref).items():
                    self.readings[maker].append(
                        Reading(site, each, hops, each in of_file)
                    )
        self.checks = {
            site: paths.reach(Question([site], is_in_files=True, needs_completion=True))
            for site in paths.sites
            if site.step.check and command_sandbox(site) != _SEALED
        }

    def pull_requests(self, site: Site, value: model.Value | None) -> set[Maker]:
        """The steps whose result a value may be."""
        return {
            m for ref in references(value) for m in self._unapproved.makers(site, ref)
        }

    def gates_on(self, proposal: Site) -> list[Site]:
        """Those that ask on the pull request of this step, and on no other."""
        return [
            gate
            for gate in self.gates.all
            if self.pull_requests(gate, pull_request_of(gate)) == {proposal}
        ]

    def unproposed(self, writers: Collection[Site], proposal: Site) -> Collection[Site]:
        """The steps at which the files may have edits that the pull request lacks."""
        question = Question(writers, [proposal], is_in_files=True)
        return self.paths.reach(question).starts


class Flow:
    """Where the text of one source gets to. Each table has the way there."""

    def __init__(
        self, graph: Graph, source: Source, *, gates_clear_files: bool = True
    ) -> None:
        self._gates_clear_files = gates_clear_files
        self.graph, self.source, self._paths = graph, source, graph.paths
        # The steps that have the text, in any way.
        self.reached: dict[Site, Trail] = {}
        self.readings = defaultdict[Site, list[tuple[Reading, Trail]]](list)
        # The steps that may write code of the text's choosing.
        self.editors: dict[Site, Trail] = {}
        # The steps that begin on such edits, and the containers whose turns end on them.
        self.on_edits: dict[Site, Trail] = {}
        self.ending_on_edits: dict[Site, Trail] = {}
        # The checks that may run again on them.
        self.rerun: dict[Site, Trail] = {}
        # The steps that store the text as a document, and those that begin on one.
        self.storing: set[Site] = set()
        self.on_documents: set[Site] = set()
        self._followed: set[tuple[str, Site]] = set()
        self._waiting: list[tuple[Maker, Trail]] = []
        self._follow()

    def _follow(self) -> None:
        start = (self.source.name,)
        self._waiting += ((each, start) for each in self.source.arguments)
        for site in self.source.steps:
            is_named = site.step.id == self.source.name
            self._reach(site, start if is_named else (*start, _quoted(site)))
        known = -1
        while self._waiting or known < len(self._followed):
            known = len(self._followed)
            self._through_values()
            self._through_edits()
            self._through_documents()
            self._through_memory()

    def _reach(self, site: Site, trail: Trail) -> None:
        if site not in self.reached:
            self.reached[site] = trail
            self._waiting.append((site, trail))

    def _fresh(self, way: str, wanted: Callable[[Site], object]) -> list[Site]:
        """The wanted steps that have the text, and have not been followed in this way."""
        found = [
            s for s in self.reached if (way, s) not in self._followed and wanted(s)
        ]
        self._followed.update((way, site) for site in found)
        return found

    # Values

    def _through_values(self) -> None:
        for maker, before in self._waiting:
            for reading in self.graph.readings.get(maker, ()):
                site, key = reading.site, reading.input.key
                whose = site.pipeline.path.name if reading.is_of_file else _quoted(site)
                trail = (*before, *reading.hops, f"the {key} of {whose}")
                self.readings[site].append((reading, trail))
                for each in self._governed(reading):
                    self._reach(each, trail)
        self._waiting = []

    def _governed(self, reading: Reading) -> list[Site]:
        """A container's or a file's settings hold for all the steps in it."""
        site = reading.site
        if reading.is_of_file:
            return self._paths.inside(site.caller) if site.caller else self._paths.sites
        is_setting = reading.input.use is Use.SETTING
        return [site, *(self._paths.inside(site) if is_setting else ())]

    def script(self, site: Site, command: model.ShellCommand) -> Script:
        return Script(command, [each.input.ref for each, _ in self.readings[site]])

    def runs_as_code(self, site: Site) -> Trail | None:
        """For a command that runs a value, and does not just take it as text."""
        own = [(r, trail) for r, trail in self.readings[site] if not r.is_of_file]
        if not (own and isinstance(command := site.step.action, model.ShellCommand)):
            return None
        is_piped = any(reading.input.key == "input" for reading, _ in own)
        is_run = self.script(site, command).runs_the_text(has_it_on_stdin=is_piped)
        is_raw = any(reading.input.use is Use.SHELL_CODE for reading, _ in own)
        return own[0][1] if is_run or is_raw else None

    # Files

    def _edits(self, site: Site) -> bool:
        """Whether a step that has the text may write code of the text's choosing."""
        if "from" in model.isolate_of(site.step):
            keys = (reading.input.key for reading, _ in self.readings[site])
            return site in self.source.steps or "isolate" in keys
        if not steps.is_command(site):
            return steps.agent_may_write(site) or self._tool_writes_code(site)
        is_steered = site in self.on_edits or self.runs_as_code(site)
        return bool(is_steered) or self.writes_code(site)

    def writes_code(self, site: Site) -> bool:
        """Whether its command shows that it puts the text among the project's code."""
        if not isinstance(command := site.step.action, model.ShellCommand):
            return False
        script = self.script(site, command)
        chooses_commit = site in self.source.steps or self.readings[site]
        return script.writes_code or bool(chooses_commit and script.moves_the_tree)

    def _tool_writes_code(self, site: Site) -> bool:
        """A person confirms a call's arguments, and not the files that it brings in."""
        scripts = [Script(command) for command in model.commands_of(site.step)]
        is_agent = isinstance(site.step.action, model.Ask)
        return is_agent and any(each.moves_the_tree for each in scripts)

    def _through_edits(self) -> None:
        fresh = self._fresh("edits", self._edits)
        for site in fresh:
            before = self.on_edits.get(site) if steps.is_command(site) else None
            way = (*before, _quoted(site)) if before else self.reached[site]
            self.editors[site] = (*way, f"the files that {_quoted(site)} writes")
        for reached in self._after_writers(fresh):
            for site, editor in reached.starts.items():
                self._meet_edits(site, self.editors[editor])
            for site, editor in reached.ends.items():
                self.ending_on_edits.setdefault(site, self.editors[editor])
                if steps.reads_files(site):
                    self._reach(site, self.editors[editor])
        for editor in fresh:
            # A worktree that starts at an outsider's commit has that as no change.
            is_checked_out = "from" in model.isolate_of(editor.step)
            for site in self._paths.inside(editor) if is_checked_out else ():
                self._meet_edits(site, self.editors[editor])
            for check, after in self.graph.checks.items():
                if editor in after.starts and editor is not check:
                    self.rerun.setdefault(check, self.editors[editor])

    def _meet_edits(self, site: Site, trail: Trail) -> None:
        self.on_edits.setdefault(site, trail)
        if steps.reads_files(site):
            self._reach(site, (*trail, _quoted(site)))

    def _after_writers(self, writers: list[Site]) -> Iterator[Reached]:
        """Where a run can come before a person has approved what these have written."""
        graph = self.graph
        if writers and not self._gates_clear_files:
            yield self._paths.reach(Question(writers, is_in_files=True))
            return
        proposals = [
            site
            for site in self._paths.sites
            if ActionKind.PULL_REQUEST in steps.kinds_of(site)
        ]
        for gates, group in _grouped(writers, graph.gates.showing_files_of).items():
            barriers = set(gates)
            for proposal in proposals:
                on_it = graph.gates_on(proposal)
                if on_it and all(graph.gates.is_over(proposal, each) for each in group):
                    barriers |= {*on_it} - {*graph.unproposed(group, proposal)}
            yield self._paths.reach(Question(group, barriers, is_in_files=True))

    def _through_documents(self) -> None:
        """Text that is stored, and is no code, still gets to whatever reads it."""

        def stores(site: Site) -> bool:
            command = site.step.action
            is_shell = isinstance(command, model.ShellCommand)
            return is_shell and any(
                Script(each).writes_files for each in model.commands_of(site.step)
            )

        def records(site: Site) -> bool:
            kinds = steps.kinds_of(site)
            own = kinds & {ActionKind.SUMMARY, ActionKind.DEVLOG}
            return bool(own) or any(kind.has(Trait.JUDGES) for kind in kinds)

        def calls_model(site: Site) -> bool:
            return steps.has(site, Trait.CALLS_MODEL)

        what = "the files that {} writes"
        self.storing.update(storing := self._fresh("stores", stores))
        for reached in self._after_writers(storing):
            self.on_documents.update(reached.starts, reached.ends)
            self._hand_on(reached, what, steps.reads_files)
        # No gate shows the reviews and logs that our own steps write.
        if writers := self._fresh("records", records):
            reached = self._paths.reach(Question(writers, is_in_files=True))
            self._hand_on(reached, what, calls_model)

    # Conversations, and the run's history

    def _through_memory(self) -> None:
        def converses(site: Site) -> bool:
            kinds = steps.kinds_of(site)
            return any(kind.has(Trait.CONVERSES) for kind in kinds)

        def leaves_notes(site: Site) -> bool:
            kinds = steps.kinds_of(site) & {ActionKind.PHASE, *_KEEPS_NOTES}
            return bool(kinds) or steps.has(site, Trait.JUDGES)

        def reads_history(site: Site) -> bool:
            return bool(steps.kinds_of(site) & _READS_HISTORY)

        def reads_notes(site: Site) -> bool:
            return steps.has(site, Trait.CONVERSES) or reads_history(site)

        talkers = self._fresh("conversation", converses)
        for key, group in _grouped(talkers, steps.conversation_of).items():
            reached = self._paths.reach(Question(group))
            sharing = {s for s in self._paths.sites if steps.conversation_of(s) == key}
            listeners = set(filter(converses, sharing))
            self._hand_on(reached, "the conversation of {}", listeners.__contains__)
            self._hand_on(reached, "the reply of {}", reads_history)
        if authors := self._fresh("notes", leaves_notes):
            reached = self._paths.reach(Question(authors))
            self._hand_on(reached, "what {} reports", reads_notes)

    def _hand_on(
        self, reached: Reached, what: str, reads: Callable[[Site], bool]
    ) -> None:
        for site, origin in (*reached.starts.items(), *reached.ends.items()):
            if reads(site):
                hop = what.format(_quoted(origin))
                self._reach(site, (*self.reached[origin], hop, _quoted(site)))


def _quoted(site: Site) -> str:
    return f'"{site.step.id}"'


def _grouped(
    sites: Iterable[Site], key: Callable[[Site], _Key]
) -> dict[_Key, list[Site]]:
    groups: dict[_Key, list[Site]] = {}
    for site in sites:
        groups.setdefault(key(site), []).append(site)
    return groups
