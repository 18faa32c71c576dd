"""Read `fallback`, the models that take over from one that is unavailable."""

from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.model import ListOf, Value
from squadron_gen.syntax.document import Item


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
