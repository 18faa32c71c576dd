"""Find the edits after which an outsider's text comes in, or is followed less far."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts
from squadron_gen.analysis.markup import code
from squadron_gen.compiler.untrusted import anyone_may_start, reads_from_anyone


def untrusted_risks(
    old: Facts | None, new: Facts, pairs: dict[str, str]
) -> Iterator[Risk]:
    if anyone_may_start(new.pipeline) and not (old and anyone_may_start(old.pipeline)):
        yield Risk("Outsiders let in", "anyone may now start a run")
    for key, now in new.steps.items():
        was = old.steps[pairs[key]].step if old and key in pairs else None
        for source in now.step.trusts:
            if not (was and source in was.trusts):
                text = f"text from {code(source)} may reach {code(key)}"
                yield Risk("Source trusted", text)
        if reads_from_anyone(now.step) and not (was and reads_from_anyone(was)):
            yield Risk("Outsiders let in", f"{code(key)} passes on what anyone wrote")
        if was and was.untrusted and not now.step.untrusted:
            yield _no_longer_followed(key)
    if old:
        yield from _of_declarations(old, new)


def _of_declarations(old: Facts, new: Facts) -> Iterator[Risk]:
    """One that was renamed in the same edit counts too, if no new one takes its place."""

    def marked(facts: Facts) -> set[str]:
        params, tools = facts.pipeline.params, facts.pipeline.tools
        arguments = {f"args.{name}" for name, each in params.items() if each.untrusted}
        return arguments | {name for name, each in tools.items() if each.untrusted}

    present = {f"args.{name}" for name in new.pipeline.params} | {*new.pipeline.tools}
    is_replaced = marked(new) - marked(old)
    for name in sorted(marked(old) - marked(new)):
        if name in present or not is_replaced:
            yield _no_longer_followed(name)


def _no_longer_followed(name: str) -> Risk:
    return Risk("Source trusted", f"{code(name)} is no longer marked as untrusted")
