"""Find the edits that change who decides, or what they are asked."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import Facts, verdict_subtasks
from squadron_gen.analysis.diff.readers import deciding_steps, references, with_sources
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler.inherited import Options
from squadron_gen.compiler.model import Ask, Ref, StepNode, child_of
from squadron_gen.compiler.sites import Site, sites_of

_PROMPTS = ("prompt", "system", "schema", "input", "attachments", "review.prompt")
# What a review looks at is part of what it is asked.
_SUBJECTS = tuple(f"review.{key}" for key in ("input", "against", "diff", "files"))


def judge_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    before = _judges(old)
    for (key, inner), (text, now) in _judges(new).items():
        then, was = before.get((pairs.get(key, ""), inner), (text, now))
        # An edit to a sub-pipeline is reported for that file.
        if was != now and (not inner or then == text):
            yield Risk("Model changed", f"{code(key + inner)} goes from {was} to {now}")
    judges = set(deciders(new))
    feeding = {ref.target for ref in values_of_judges(new)}
    for key, former in pairs.items():
        current = new.steps[key]
        for field, _, _ in edits_between(old.steps[former].fields, current.fields):
            if current.step in judges and field in (*_PROMPTS, *_SUBJECTS):
                text = f"{code(key)} decides what runs, and its {code(field)} changes"
                yield Risk("Prompt changed", text)
            elif field == "transform" and current.step.number in feeding:
                text = (
                    f"{code(key)} changes, and a step that decides what runs reads it"
                )
                yield Risk("Prompt changed", text)


def deciders(facts: Facts) -> Iterator[StepNode]:
    deciding = deciding_steps(facts.pipeline, facts.project_inputs.is_judge)
    for step in (current.step for current in facts.steps.values()):
        is_agent = isinstance(step.action, Ask)
        if verdict_subtasks(step) or (is_agent and step.number in deciding):
            yield step


def values_of_judges(facts: Facts) -> list[Ref]:
    """What goes into their prompts, or picks their models."""
    values: list[object] = []
    for step in deciders(facts):
        own = [step.action] if isinstance(step.action, Ask) else verdict_subtasks(step)
        values += [getattr(step.action, "prompt", None), step.input]
        values += (e.options.get(k) for e in own for k in ("prompt", "system", "model"))
    return with_sources(references(tuple(values)), facts.pipeline)


def _judges(facts: Facts) -> dict[tuple[str, str], tuple[str, str]]:
    """The text of each one's file and its models, by a step's key and the way on from it."""
    keys = {current.step: key for key, current in facts.steps.items()}
    own_deciding = deciding_steps(facts.pipeline, facts.project_inputs.is_judge)
    found, deciding = {}, {facts.pipeline: own_deciding}
    for site in sites_of(facts.pipeline):
        if child := child_of(site.step):
            deciding[child] = deciding_steps(
                child, site.step.number in deciding[site.pipeline]
            )
        decides = site.step.number in deciding[site.pipeline]
        described = [
            _models(site, kind, options, facts.project_inputs.default_model)
            for kind, options in site.uses(Trait.CALLS_MODEL)
            if kind.has(Trait.JUDGES) or (decides and isinstance(site.step.action, Ask))
        ]
        if described:
            route = [each.step for each in site.outwards()]
            own = next(step for step in route if step in keys)
            inner = "".join(f"/{s.id}" for s in reversed(route[: route.index(own)]))
            found[keys[own], inner] = site.pipeline.text, ", ".join(described)
    return found


def _models(site: Site, kind: ActionKind, options: Options, default: str) -> str:
    named = site.models(kind, options, defaults=True)
    if named is None:
        named = [unparse(site.inherited.setting("model", options))]
    agent = unparse(site.inherited.setting("agent", options))
    if kind is not ActionKind.SPAWN:
        agent = ""
    elif agent not in ("anthropic", "openai"):
        default = ""
    models = (model or default for model in named)
    text = " and ".join(code(model) if model else "its default" for model in models)
    text += f" on {code(agent)}" if agent else ""
    others = site.fallbacks(options, defaults=True)
    others = ["a model chosen at run time"] if others is None else others
    return " or ".join([text, *map(code, others)])
