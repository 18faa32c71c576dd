"""Write the options of a container that may have `isolate`."""

from functools import partial

from squadron_gen.compiler import model
from squadron_gen.compiler.emit.expressions import keywords
from squadron_gen.compiler.emit.scopes import FlowExpressions

# The runtime's names, where they are not the pipeline's.
_KEYWORDS = {"from": "start", "ifExists": "if_exists"}


def options_with_isolate(
    action: model.Loop | model.Parallel | model.Group,
    label: str,
    write: FlowExpressions,
) -> dict[str, str]:
    isolate = action.options.get("isolate")
    if not isinstance(isolate, model.MapOf):
        return write.options(action.options, label)
    others = {key: value for key, value in action.options.items() if key != "isolate"}
    code_of = (
        write.value
        if isinstance(action, model.Group)
        else partial(write.per_item, action)
    )
    codes = {
        _KEYWORDS.get(key, key): code_of(value, f"{label}_{key}")
        for key, value in isolate.entries.items()
    }
    worktrees = f"{write.unit.use('Worktrees')}({', '.join(keywords(codes))})"
    return write.options(others, label) | {"isolate": worktrees}
