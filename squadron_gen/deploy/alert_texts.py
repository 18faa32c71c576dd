"""What alerts say, as the Jinja templates that Prefect fills in."""

from typing import NamedTuple

from squadron_gen.common.editions import OLD_WORKER
from squadron_gen.deploy.worker_check import require_edition
from squadron_gen.runtime.hosting.events import (
    BUDGET_SPENT,
    GATE_WAITING,
    RUN_SKIPPED,
)
from squadron_gen.runtime.hosting.flow_runs import CHANGE, COST, STEP
from squadron_gen.runtime.hosting.worker.pinning import ENVIRONMENT
from squadron_gen.runtime.hosting.worker.wakeups import ALARM_KEY

# A pull step that fails leaves only an exit code in the run's state. Its event says more.
PULL_FAILED = "prefect.flow-run.pull-step.failed"


class AlertText(NamedTuple):
    """Each template follows `lead`, which sets `run`. A webhook is sent that as JSON."""

    lead: str
    subject: str
    body: str


# An agent's words may be in it, which must not become a link or a mention.
_QUOTED = """\
```
{{ %s | truncate(1000) | replace("`", "'") | replace("<", "\u2039") }}
```
"""
_ENVIRONMENT = """\
{% if run.environment %}Environment: {{ run.environment }}
{% endif -%}
"""
_CHANGES = f"""{{% if run.changes %}}{_QUOTED % "run.changes"}{{% endif -%}}\n"""
_COST = """It has cost ${{ "%.4f" | format(run.costUsd) }} so far."""

# For our own events. Those of a worker with an earlier release lack some of the fields.
_IS_GATE = f'event.event == "{GATE_WAITING}"'
_OWN_SUBJECT = f"""\
{{{{ run.pipeline }}}}{{{{ "-" ~ run.environment if run.environment }}}} \
{{% if {_IS_GATE} %}}is {{{{ "still " if run.reminder }}}}waiting at {{{{ run.stepId }}}}\
{{% elif event.event == "{BUDGET_SPENT}" %}}has spent its budget\
{{% elif event.event == "{RUN_SKIPPED}" %}}is starting no new runs\
{{% else %}}has ended with open problems{{% endif %}}"""
_OWN_BODY = f"""\
{_QUOTED % "(run.prompt or run.message or '')"}\
{{% if run.differs %}}It asks again:
{_QUOTED % "run.differs"}{{% endif -%}}
{_CHANGES}\
{{% if run.patchUrl %}}The patch: {{{{ run.patchUrl }}}}
{{% endif -%}}
{_ENVIRONMENT}\
{{% if run.reminder %}}It has waited for {{{{ run.waited }}}}.
{{% endif -%}}
{{% if run.costUsd is number %}}{_COST.replace("It has", "This run has")}
{{% endif -%}}
{{% if {_IS_GATE} -%}}
Answer it with: {{{{ run.command
  or "squadron resume --token " ~ run.shortId ~ " --approve yes" }}}}
or, once the run has paused, at {{{{ run.url }}}}
{{%- else -%}}
See {{{{ run.url }}}}{{% if run.command %}}
For more: {{{{ run.command }}}}{{% endif %}}
{{%- endif %}}"""
OWN_EVENT = AlertText("{%- set run = event.payload -%}", _OWN_SUBJECT, _OWN_BODY)

# For Prefect's events. A served deployment has its environment only in its name, and a
# wake-up stands for the run that it is to wake.
_ABOUT_RUN = f"""\
{{%- set key = flow_run.idempotency_key or "" -%}}
{{%- set own_id = key[{len(ALARM_KEY)}:{len(ALARM_KEY) + 36}]
  if key.startswith("{ALARM_KEY}") else flow_run.id | string -%}}
{{%- set environment = ((deployment.job_variables or {{}}).get("env") or {{}}).get("{ENVIRONMENT}")
  or (flow and deployment.name[flow.name | length + 1:]) or none -%}}
"""
_RUN_FIELDS = f"""\
  "pipeline": (flow or deployment).name,
  "deployment": deployment.name,
  "environment": environment,
  "runId": own_id,
  "costUsd": flow_run.labels.get("{COST}", 0),
  "changes": flow_run.labels.get("{CHANGE}", ""),
  "url": flow_run | ui_url,
"""
_RUN_FACTS = f"{_CHANGES}{_ENVIRONMENT}{_COST} See {{{{ run.url }}}}\n"

_CAUSE = f"""\
{{%- set error = event.resource.get("prefect.state-message", "").split("\\nSee what happened")[0]
  | replace("Flow run encountered an exception: ", "") | replace("PipelineFailed: ", "") -%}}
{{%- set why = " To see why: squadron logs " ~ flow_run.id -%}}
{{%- set has_begun = event.event != "{PULL_FAILED}"
  and (event.payload.initial_state or {{}}).get("type") != "PENDING" -%}}
{{%- if event.event != "{PULL_FAILED}" -%}}
  {{%- if not has_begun and "exited with" in error -%}}
    {{%- set error = "The worker could not load the flow." ~ why -%}}
  {{%- endif -%}}
{{%- elif event.payload.step_name == "git_clone" -%}}
  {{%- set error = "The worker could not clone " ~ event.payload.inputs.repository ~ "." ~ why -%}}
{{%- elif event.payload.step_name == "{require_edition.__name__}" -%}}
  {{%- set error = "{OLD_WORKER}" -%}}
{{%- else -%}}
  {{%- set error = "The worker failed in the pull step " ~ event.payload.step_name ~ "." ~ why -%}}
{{%- endif -%}}
"""
FAILED_RUN = AlertText(
    f"""{_CAUSE}{_ABOUT_RUN}\
{{%- set run = {{
{_RUN_FIELDS}\
  "status": event.resource.get("prefect.state-name", "Crashed") | lower,
  "step": (has_begun and flow_run.labels.get("{STEP}")) or none,
  "error": error | truncate(4000),
  "command": "squadron resume " ~ own_id,
}} -%}}
""",
    "{{ run.deployment }} has {{ run.status }}",
    _QUOTED % '(("At " ~ run.step ~ ": " if run.step else "") ~ run.error)'
    + _RUN_FACTS
    + "Continue it with: {{ run.command }}",
)


def late_run(wait: str) -> AlertText:
    """`wait` is how long it has been late, in words."""
    lead = f"""{_ABOUT_RUN}\
{{%- set pool = flow_run.work_pool_name -%}}
{{%- if event.event == "prefect.flow-run.Pending" -%}}
  {{%- set message = "A worker took this run {wait} ago, and has not started it." -%}}
  {{%- set command = "squadron resume " ~ own_id ~ " --force" -%}}
{{%- elif pool -%}}
  {{%- set message = "No worker has taken this run for {wait}." -%}}
  {{%- set command = "prefect worker start --pool '" ~ pool | replace("'", "'\\\\''") ~ "'" -%}}
{{%- else -%}}
  {{%- set message = "No `squadron serve` has taken this run for {wait}." -%}}
{{%- endif -%}}
{{%- set run = {{
{_RUN_FIELDS}\
  "status": "late",
  "message": message,
  "command": command or none,
}} -%}}
"""
    command = "{% if run.command %}Start it with: {{ run.command }}{% endif %}"
    body = "{{ run.message }}\n" + _RUN_FACTS + command
    return AlertText(lead, "{{ run.deployment }} is late", body)
