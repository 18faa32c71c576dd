"""Find the edits that change who decides, or what they are asked."""

from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import Facts, verdict_subtasks
from squadron_gen.analysis.diff.readers import deciding_steps, references
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.sites import Options, Site, sites_of
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler.model import Ask, child_of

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
    deciding = deciding_steps(new.pipeline)
    for key, former in pairs.items():
        step, fields = new.steps[key].step, new.steps[key].fields
        decides = isinstance(step.action, Ask) and step.number in deciding
        if not (decides or verdict_subtasks(step)):
            continue
        for field, _, _ in edits_between(old.steps[former].fields, fields):
            if field in (*_PROMPTS, *_SUBJECTS):
                text = f"{code(key)} decides what runs, and its {code(field)} changes"
                yield Risk("Prompt changed", text)
        asked = [getattr(step.action, "prompt", None)]
        asked += (each.options.get("prompt") for each in verdict_subtasks(step))
        read = {r.name for r in references(tuple(asked)) if r.source == "arg"}
        for field in sorted(f"args.{name}" for name in read):
            if old.fields.get(field) not in (None, new.fields.get(field)):
                text = f"{code(key)} decides what runs, and {code(field)} in its prompt"
                yield Risk("Prompt changed", f"{text} changes")


def _judges(facts: Facts) -> dict[tuple[str, str], tuple[str, str]]:
    """The text of each one's file and its models, by a step's key and the way on from it."""
    keys = {current.step: key for key, current in facts.steps.items()}
    found, deciding = {}, {facts.pipeline: deciding_steps(facts.pipeline)}
    for site in sites_of(facts.pipeline):
        if child := child_of(site.step):
            deciding[child] = deciding.get(child) or deciding_steps(child)
        decides = site.step.number in deciding[site.pipeline]
        described = [
            _models(site, kind, options, facts.surroundings.default_model)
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
    wider = site.pipeline.options
    named = site.models(kind, options, defaults=True)
    if named is None:
        named = [unparse(options.get("model") or wider.get("model"))]
    agent = unparse(options.get("agent") or wider.get("agent"))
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
