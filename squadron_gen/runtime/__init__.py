"""All that a generated module imports, and the pull step that a deployment names."""

from typing import Any, TypeAlias

from squadron_gen.agents.protocol import Attachment
from squadron_gen.common.caps import Caps
from squadron_gen.common.choices import choice
from squadron_gen.common.comparisons import literal
from squadron_gen.common.exposure import Exposure
from squadron_gen.common.phases import Phase
from squadron_gen.common.values import ABSENT, as_text, dig
from squadron_gen.forge.settings import Forge
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.hosting.settings import Hosting
from squadron_gen.runtime.hosting.worker.pinning import check_out_pinned_commit
from squadron_gen.runtime.run import Round, Run
from squadron_gen.runtime.session.outcome import Outcome, PipelineFailed
from squadron_gen.runtime.session.reading import checked, required
from squadron_gen.runtime.steps import filters
from squadron_gen.runtime.steps.flow_values import (
    equal,
    has_items,
    is_in,
    json_template,
    matches,
    number,
    truthy,
)
from squadron_gen.runtime.steps.worktrees import Worktrees
from squadron_gen.runtime.task.retries import Retry, retry_on
from squadron_gen.runtime.task.shell import integer
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.task.tools.declarations import (
    ASK,
    CommandTool,
    Confirm,
    McpServer,
)
from squadron_gen.runtime.values.budget import Budget
from squadron_gen.runtime.values.forge import posted
from squadron_gen.runtime.values.gate import Field
from squadron_gen.runtime.values.gate_settings import Approvers, Variables
from squadron_gen.runtime.values.result import NOT_RUN, Result
from squadron_gen.runtime.values.text import deferred, text

# Any JSON value. It annotates flows' parameters, where pydantic must take any value.
Json: TypeAlias = Any

__all__ = [
    "ABSENT",
    "ASK",
    "NOT_RUN",
    "Approvers",
    "Attachment",
    "Budget",
    "Caps",
    "CommandTool",
    "Confirm",
    "Exposure",
    "Field",
    "Forge",
    "History",
    "Hosting",
    "Json",
    "McpServer",
    "Outcome",
    "Phase",
    "PipelineFailed",
    "Result",
    "Retry",
    "Review",
    "Round",
    "Run",
    "Step",
    "Variables",
    "Verdict",
    "Worktrees",
    "as_text",
    "check_out_pinned_commit",
    "checked",
    "choice",
    "deferred",
    "dig",
    "equal",
    "filters",
    "has_items",
    "integer",
    "is_in",
    "json_template",
    "literal",
    "matches",
    "number",
    "posted",
    "required",
    "retry_on",
    "text",
    "truthy",
]
