"""Write the command that answers a gate."""

import shlex

from squadron_gen.runtime.gates.answers import Gate


def answer_command(gate: Gate) -> str:
    """To be followed by yes or no."""
    return f"squadron resume --token {gate.token} --approve"


def approval_command(gate: Gate, *, signed: bool, named: bool) -> str:
    """With an option for each thing that a yes has to come with."""
    words = ["yes"]
    if gate.allowed_names or signed or named:
        words += ["--as", next(iter(gate.allowed_names), "NAME")]
    if signed:
        words += ["--key", "FILE"]
    for field in gate.input_fields:
        if field.required and field.default is None:
            example = field.options[0] if field.options else field.type.upper()
            words += ["--input", f"{field.name}={example}"]
    return f"{answer_command(gate)} {shlex.join(words)}"
