"""Read and check the models and agents that a file and its steps name."""

from squadron_gen.common.capabilities import BUILT_IN, ENTRY_POINT_GROUP
from squadron_gen.common.errors import closest, suggest
from squadron_gen.compiler.frontend.outline import NEAR_MISS, Outline, OutlineEntry
from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.compiler.model import ListOf, Value
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

_PHASES = ("design", "tasks", "implement")
_WORKERS = {"dispatch", *_PHASES}
_ASKERS = {*_WORKERS, "review", "summary", "compact"}


def check_defaults(root: Item, outline: Outline, report: Report) -> None:
    kinds = {entry.kind for entry in outline.all}
    if root["model"] and not any(map(_takes_model, outline.all)):
        hint = (
            'a spawn takes only its own "model", so put it there'
            if "spawn" in kinds
            else "it is for this file's Squadron-form steps; remove it"
        )
        problem = root["model"].key_span, 'no step uses this "model"', hint
        if any(e.kind == "spawn" and not e.config["model"] for e in outline.all):
            report.error(*problem, since=2)
        else:
            report.warn(*problem)
    if root["agent"] and kinds & _ASKERS and "spawn" not in kinds:
        hint = "it is for spawn steps; the others go by their model's alias"
        report.warn(root["agent"].key_span, 'no step uses this "agent"', hint)
    if root["params"]["model"] and kinds & _WORKERS:
        for judge in filter(None, map(_judge_without_model, outline.all)):
            message = (
                'this judge has no "model", so the one that does the work judges it'
            )
            report.warn(judge.span, message, 'give it a "model" of its own')


def _takes_model(entry: OutlineEntry) -> bool:
    asks = entry.config["resolve"] or entry.config["policy"]
    return entry.kind in _ASKERS or bool(entry.is_squadron and asks)


def _judge_without_model(entry: OutlineEntry) -> Item | None:
    """The template of such a review. In a `fan_out` it has its branch's model."""
    if entry.kind not in ("review", *_PHASES):
        return None
    review = entry.config if entry.kind == "review" else entry.config["review"]
    template = review["template"] if review.is_map else review
    is_judge = template.text.startswith("judge.") or review["judge"]
    has_model = review["model"] or any(e.kind == "fan_out" for e in ancestors(entry))
    return template if is_judge and not has_model else None


def fallback_option(config: Item, read: Reader) -> dict[str, Value]:
    """An empty list is kept, since on a step it turns off the pipeline's."""
    if not config["fallback"].is_list:
        return {}
    models = [each for each in config["fallback"].items() if each]
    for each in models:
        if each.text.startswith("pool:"):
            hint = "list its models, in the order to try them"
            read.report.error(each.span, "a fallback cannot be a pool", hint)
        elif each.text == config["model"].text:
            message = f'"{each.text}" is the model that it would take over from'
            read.report.warn(each.span, message, "name another model")
    return {"fallback": ListOf(tuple(map(read.text, models)))}


def check_adapter(item: Item, report: Report) -> None:
    name = item.text
    if not item or name in BUILT_IN or "${" in name:
        return
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    known = [*BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names]
    if name not in known:
        # A program may still register the name; a run checks that before it starts.
        say = report.error if closest(name, known, NEAR_MISS) else report.warn
        say(item.span, f'no installed adapter is called "{name}"', suggest(name, known))
