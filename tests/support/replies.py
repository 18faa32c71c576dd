"""Scripted replies that several tests of the agent programs give."""

from tests.support.model_server import Say, call


def patch(*lines):
    text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return call("apply_patch", input=text)


# For a model call that a program starts just before it is ended.
STALL = Say(ending="stall")


def granted(agent, tool, **arguments):
    """The reply that calls one of the step's tools, by the program's name for it."""
    return agent.ours(tool, **arguments)


def together(*replies):
    return Say(calls=tuple(each for reply in replies for each in reply.calls))
