"""Tell what each gate shows to the person who answers it."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from squadron_gen.analysis.policy import matching
from squadron_gen.analysis.policy.reach import Paths, Question, Reached
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.analysis.untrusted.inputs import references
from squadron_gen.analysis.untrusted.scripts import Script
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, Ref, is_isolated
from squadron_gen.compiler.sites import Site

# The filters after which all of a value's text is still there.
_KEEPS_ALL = ("default", "join", "lines")


class _Shown(NamedTuple):
    gate: Site
    # The call of the file in which `ref` is written.
    caller: Site | None
    ref: Ref


def pull_request_of(gate: Site) -> model.Value | None:
    if isinstance(action := gate.step.action, model.GateNode):
        return action.options.get("pull_request")
    return None


class Gates:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        # Those that complete only on a person's yes, checkpoints included.
        self.all = [site for site in paths.sites if matching.is_approval((), site)]
        # A forge hides parts of a comment, and cuts a long one.
        self._local = [gate for gate in self.all if not pull_request_of(gate)]
        self._shown = [each for gate in self._local for each in _shown_at(gate)]
        self._answers: dict[tuple[Site | None, frozenset[Site]], Reached] = {}
        commands = (c for site in paths.sites for c in model.commands_of(site.step))
        self._has_clones = any(Script(each).makes_a_repository for each in commands)

    def has_been_shown(self, reader: Site, ref: Ref, made_by: Site | None) -> bool:
        """Whether a person has approved the value, on every path from where it is made.

        With no `made_by`, it is there from the start of the run.
        """
        gates = frozenset(
            each.gate
            for each in self._shown
            if each.caller is reader.caller and _covers(each.ref, ref, made_by)
        )
        if not gates or reader is made_by:
            return False
        if (made_by, gates) not in self._answers:
            origins = [made_by] if made_by else []
            question = Question(origins, gates, from_start=not made_by)
            self._answers[made_by, gates] = self._paths.reach(question)
        reached = self._answers[made_by, gates]
        return reader not in reached.starts and reader not in reached.ends

    def showing_files_of(self, writer: Site) -> frozenset[Site]:
        """Those that show the run's change to the checkout in which this step works."""
        return frozenset(gate for gate in self._local if self.is_over(gate, writer))

    def is_over(self, site: Site, writer: Site) -> bool:
        """Whether the checkout of `site` has what `writer` writes, as part of its change."""
        own, others = _worktrees_around(site), _worktrees_around(writer)
        if not own <= others:
            return False
        if _folder(site) == _folder(writer):
            return True
        return not self._has_clones and all(map(_is_in_checkout, (site, writer)))


def _worktrees_around(site: Site) -> set[Site]:
    around = site.parent.outwards() if site.parent else ()
    return {each for each in around if is_isolated(each.step)}


def _folder(site: Site) -> tuple[Site | None, str]:
    """The same text with a value in it can name another folder in another file."""
    cwd = site.inherited.cwd
    return None if isinstance(cwd, Const | None) else site.caller, unparse(cwd)


def _is_in_checkout(site: Site) -> bool:
    if (cwd := site.inherited.cwd) is None:
        return not site.inherited.starts_elsewhere
    folder = posixpath.normpath(unparse(cwd))
    return isinstance(cwd, Const) and not folder.startswith(("/", "..", "~"))


def _shown_at(gate: Site) -> Iterator[_Shown]:
    if isinstance(action := gate.step.action, model.GateNode):
        values = action.prompt, *map(action.options.get, ("preview", "items"))
        for value in values:
            yield from _shown_in(gate, gate.caller, value)


def _shown_in(
    gate: Site, caller: Site | None, value: model.Value | None
) -> Iterator[_Shown]:
    """With what a caller has passed for an argument that is shown whole."""
    for ref in references(value):
        if any(name not in _KEEPS_ALL for name, _ in ref.filters):
            continue
        yield _Shown(gate, caller, ref)
        call = caller.step.action if caller else None
        is_whole_argument = ref.source == "arg" and not ref.path
        if caller and is_whole_argument and isinstance(call, model.Call):
            yield from _shown_in(gate, caller.caller, call.args.get(ref.name))


def _covers(shown: Ref, read: Ref, made_by: Site | None) -> bool:
    if (shown.source, shown.name, shown.target) != (
        read.source,
        read.name,
        read.target,
    ):
        return False
    action = made_by.step.action if made_by and read.source == "step" else None
    if shown.field == "stdout" and isinstance(action, model.Ask | model.ShellCommand):
        # The output is read from it.
        return read.field in ("stdout", "raw_stdout", "output")
    # An agent's output may be only the JSON in its reply.
    is_printed = isinstance(action, model.ShellCommand) and "stdout" in read.field
    if is_printed and shown.field == "output":
        return not shown.path
    return shown.field == read.field and read.path[: len(shown.path)] == shown.path
