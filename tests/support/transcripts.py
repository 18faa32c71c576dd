"""Read back the transcripts of an offline run."""

from squadron_gen.runs.logs import execution_to_json
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.transcripts import TranscriptStore, in_order
from squadron_gen.runtime.session.executions import executions


def read(store):
    batches = TranscriptStore(store).batches().refresh()
    return executions(Journal(store).refresh(), in_order(batches))


def logged(run):
    return [execution_to_json(each) for each in read(run.store)]


def kinds(execution):
    return " ".join(each["kind"] for each in execution["entries"])
