"""The front end for Squadron's step types."""

from squadron_gen.compiler.frontend import git_steps, repetition, squid, work_steps
from squadron_gen.compiler.frontend.outline import Form
from squadron_gen.compiler.frontend.verdict_gates import lower_verdict_gate

_GATE = Form("gate", lower_verdict_gate, squadron=True)
_LOOP = Form("loop", repetition.lower_loop, lambda c: [c["steps"]], squadron=True)
_BRANCH = Form("branch", git_steps.lower_branch, squadron=True)
# The keys that tell Squadron's form from Squid's. The schema tests the same ones.
_GATE_KEYS = ("review_from", "judge_from", "policy")
_LOOP_KEYS = ("max", "until", "on_exhaust", "commit_each_iteration")

FORMS = {
    **{
        kind: Form(kind, work_steps.lower_phase, squadron=True)
        for kind in ("design", "tasks", "implement")
    },
    "review": Form("review", work_steps.lower_review, squadron=True),
    **{
        kind: Form(kind, lower, squadron=True, may_be_empty=True)
        for kind, lower in (
            ("dispatch", work_steps.lower_dispatch),
            ("summary", work_steps.lower_summary),
            ("compact", work_steps.lower_compact),
            ("devlog", work_steps.lower_devlog),
        )
    },
    "squash": Form("squash", git_steps.lower_squash, squadron=True),
    "branch": squid.FORMS["branch"]._replace(others={"op": _BRANCH}),
    "each": Form("each", repetition.lower_each, lambda c: [c["steps"]], squadron=True),
    "fan_out": Form(
        "fan_out", repetition.lower_fan_out, lambda c: [c["inner"]], squadron=True
    ),
    "gate": squid.FORMS["gate"]._replace(others=dict.fromkeys(_GATE_KEYS, _GATE)),
    "loop": squid.FORMS["loop"]._replace(others=dict.fromkeys(_LOOP_KEYS, _LOOP)),
}
