"""What the compiler tells a run about all of its pipeline's gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, kw_only=True)
class Approvers:
    """Who may answer the questions that a run asks by itself, such as for a spent budget."""

    # Everyone whom one of the pipeline's gates names. With none, anyone may.
    names: Sequence[str] = ()
    allow_self_approval: bool = True
    # Whether all those gates ask on a pull request, so that the names are the forge's.
    # With none, whoever may write to the repository then answers a deployed run.
    on_forge: bool = False


class Variables(NamedTuple):
    """The variables that are read between one step that may ask a person and the next.

    A yes covers the variables of its own step, and those of all later steps.
    """

    step: str
    question: Sequence[str] = ()
    # A task gets the value that its process has.
    tasks: Sequence[str] = ()
    # The flow keeps the value that it first read.
    flow: Sequence[str] = ()


class GateSettings(NamedTuple):
    has_gates: bool = False
    approvers: Approvers | None = None
    variables: Sequence[Variables] = ()
