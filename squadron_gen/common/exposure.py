"""What the proof about untrusted text tells a run about the files that the text gets to."""

from collections.abc import Sequence
from dataclasses import dataclass

# In a step's path: any item of a loop, any branch of a `parallel`, or all inside a step.
ANY_TURN, ALL_INSIDE = "*", "**"
# In the state folder. For each run, it has the names of the files that writers wrote.
WRITTEN_FILES = "written"


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """The steps that one source of untrusted text may steer, as the compiler found them.

    The run moves away the files that they write and that no gate shows. A step is named by
    its address, with no counts.
    """

    # The steps that may write files of the text's choosing.
    writers: Sequence[str]
    # Those that may meet such files. Any other gets only what a gate could show.
    readers: Sequence[str] = ()
    # The readers with a tool that runs outside the sandbox once a person has confirmed it.
    confirming: Sequence[str] = ()
