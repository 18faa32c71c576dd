"""Warn about a model or an agent that does not go where it seems to."""

from squadron_gen.compiler.frontend.outline import Entry, Outline
from squadron_gen.compiler.frontend.step_settings import around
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
        report.warn(root["model"].key_span, 'no step uses this "model"', hint)
    if root["agent"] and kinds & _ASKERS and "spawn" not in kinds:
        hint = "it is for spawn steps; the others go by their model's alias"
        report.warn(root["agent"].key_span, 'no step uses this "agent"', hint)
    if root["params"]["model"] and kinds & _WORKERS:
        for judge in filter(None, map(_judge_without_model, outline.all)):
            message = (
                'this judge has no "model", so the one that does the work judges it'
            )
            report.warn(judge.span, message, 'give it a "model" of its own')


def _takes_model(entry: Entry) -> bool:
    asks = entry.config["resolve"] or entry.config["policy"]
    return entry.kind in _ASKERS or bool(entry.is_squadron and asks)


def _judge_without_model(entry: Entry) -> Item | None:
    """The template of such a review. In a `fan_out` it has its branch's model."""
    if entry.kind not in ("review", *_PHASES):
        return None
    review = entry.config if entry.kind == "review" else entry.config["review"]
    template = review["template"] if review.is_map else review
    is_judge = template.text.startswith("judge.") or review["judge"]
    has_model = review["model"] or any(e.kind == "fan_out" for e in around(entry))
    return template if is_judge and not has_model else None
