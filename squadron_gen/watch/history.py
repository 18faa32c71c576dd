"""Tell whether the watcher still needs a run, as the proof that its event has been used."""

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.watch.place import first_place, read_place


def why_watcher_needs(client: SyncPrefectClient, run: FlowRun) -> str | None:
    if not (run.deployment_id and (cause := cause_of(run))):
        return None
    try:
        deployment = client.read_deployment(run.deployment_id)
    except ObjectNotFound:
        return None
    place = read_place(client, deployment.id) or first_place(deployment)
    earliest = min([place.since, *place.failed.values(), *place.deferred.values()])
    # A watcher that loses its place starts again from the first.
    if cause.trigger.at < min(earliest, first_place(deployment).since):
        return None
    return "`squadron watch` may still read its event, and would start it again"
