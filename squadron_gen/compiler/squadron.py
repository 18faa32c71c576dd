"""The front end for Squadron's step types."""

from squadron_gen.compiler.agent_steps import lower_dispatch
from squadron_gen.compiler.outline import Form

FORMS = {"dispatch": Form("dispatch", lower_dispatch, squadron=True)}
