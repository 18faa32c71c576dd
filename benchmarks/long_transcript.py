"""Add the transcript of an agent's many calls to a run.

Each entry is a batch of its own, as from a slow model. That takes the longest to read.

Usage: python benchmarks/long_transcript.py RUN CALLS
"""

import json
import sys
from uuid import UUID

from squadron_gen.agents.protocol import AgentEvent
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.task.transcript import Transcript, TranscriptWriter

RESULT = "".join(f"    value_{n} = compute(items[{n}], retries=3)\n" for n in range(48))


def main(run: str, calls: str) -> None:
    store = TranscriptStore(InputStore(None, UUID(run)))
    transcript = Transcript()
    transcript.writer = writer = TranscriptWriter(store, "fix", "0", "spawn", sys.exit)
    for number in range(int(calls)):
        arguments = json.dumps({"path": f"src/module_{number}.py"})
        for event in (
            AgentEvent("call", arguments, "read_file", str(number)),
            AgentEvent("result", RESULT, "read_file", str(number)),
        ):
            transcript.event(event)
            writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
