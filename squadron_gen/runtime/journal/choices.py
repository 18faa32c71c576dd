"""Read and write `choice` records: what could turn out otherwise in a later pass.

The first value that is written stands. Only its address tells what a record means, so
the addresses in this file are stored data. Nothing else reads or writes this kind.
"""

import time
from collections.abc import Callable
from typing import NamedTuple, cast

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.values import Json, JsonMap, as_map, as_text, text_at
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    ChoiceRecord,
    Records,
    result_from_json,
    result_to_json,
    usage_from_json,
    usage_to_json,
)
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import Result


def _of_run(label: str) -> str:
    return addresses.sub_address("", label)


def _once(journal: Journal, address: str, work_out: Callable[[], Json]) -> Json:
    """The recorded value. It is worked out and recorded if there is none."""
    record = journal.get(Records.CHOICE, address)
    return (record or journal.put(Records.CHOICE, address, value=work_out()))["value"]


def _by_suffix(journal: Journal, prefix: str) -> dict[str, ChoiceRecord]:
    return {
        record["address"].removeprefix(prefix): record
        for record in journal.current(Records.CHOICE).values()
        if record["address"].startswith(prefix)
    }


def copy_all(source: Journal, target: Journal) -> None:
    for record in source.current(Records.CHOICE).values():
        target.put(Records.CHOICE, record["address"], **record)


# What a flow reads outside its tasks


def run_value(journal: Journal, name: str, read: Callable[[], Json]) -> Json:
    """A field of `$run`. A step that was given it must not look changed later."""
    return _once(journal, _of_run(f"run-{name}"), read)


def variable(journal: Journal, name: str, present: Json) -> Json:
    """A variable of the process as the run first read it, or None if it was not set."""
    return _once(journal, variable_address(name), lambda: present)


def variable_address(name: str) -> str:
    """Void it to have the flow read the variable again."""
    return _of_run(f"env-{name}")


def variables_read(journal: Journal) -> dict[str, Json]:
    """Those that the run has read. One that was not set is None."""
    found = _by_suffix(journal, variable_address("")).items()
    return {name: record["value"] for name, record in found}


def variables(journal: Journal) -> dict[str, str]:
    """Those that the run has read, and that were set."""
    found = variables_read(journal).items()
    return {name: str(value) for name, value in found if value is not None}


def baseline(journal: Journal, path: str, find: Callable[[], str | None]) -> str | None:
    """The commit from which the reviews of the pipeline at this path measure changes."""
    return (
        as_text(_once(journal, addresses.sub_address(path, "repository"), find)) or None
    )


# The course of the run


def has_reached_until(journal: Journal) -> bool:
    return bool(journal.get(Records.CHOICE, _of_run("until")))


def claim_until(journal: Journal) -> bool:
    """True for the one pass that is to stop after the step which `--until` named."""
    return journal.claim(Records.CHOICE, _of_run("until"))


def allow_rerun(journal: Journal, driver: int, by: str | None = None) -> None:
    """Let the pass with this number repeat, unasked, the steps that were cut off."""
    journal.put(Records.CHOICE, _of_run(f"rerun-{driver}"), value=by)


def rerun_allowed_by(journal: Journal, driver: int) -> str | None:
    record = journal.get(Records.CHOICE, _of_run(f"rerun-{driver}"))
    return cast("str | None", record.get("value")) if record else None


def allows_rerun(journal: Journal, driver: int) -> bool:
    return bool(journal.get(Records.CHOICE, _of_run(f"rerun-{driver}")))


def note_counted_usd(journal: Journal, usd: float) -> None:
    """So much of the run's cost has been added to its deployment's."""
    journal.put(Records.CHOICE, _of_run(f"counted-{time.time_ns()}"), value=usd)


def counted_usd(journal: Journal) -> float | None:
    noted = list(_by_suffix(journal, _of_run("counted-")).values())
    return cast(float, noted[-1]["value"]) if noted else None


def keep_items(journal: Journal, items: JsonMap) -> None:
    """These items of an `each` had passed when others were tried again."""
    if items:
        number = len(journal.every(Records.VOID))
        journal.put(Records.CHOICE, _of_run(f"kept {number}"), value=items)


def kept_items(journal: Journal) -> JsonMap:
    """By address. Of an item that was kept twice, the first record counts."""
    items: JsonMap = {}
    for record in reversed(journal.every(Records.CHOICE)):
        if record["address"].startswith(_of_run("kept ")):
            items |= as_map(record["value"])
    return items


# `finally`. These belong to the run, so that they outlast a void of the list's record.


class PipelineEnd(NamedTuple):
    status: str
    error: str | None
    # The digest of the pipeline's work.
    work: str


def mark_finally_due(journal: Journal, address: str) -> None:
    journal.put(Records.CHOICE, _of_run(f"due {address}"))


def finally_addresses(journal: Journal) -> list[str]:
    """Those of the pipelines that have begun."""
    return list(_by_suffix(journal, _of_run("due ")))


def pipeline_end_address(finally_address: str) -> str:
    return _of_run(f"ended {finally_address}")


def pipeline_end(journal: Journal, finally_address: str) -> PipelineEnd | None:
    """The end of its pipeline that the list was run for."""
    record = journal.get(Records.CHOICE, pipeline_end_address(finally_address))
    return _as_end(record["value"]) if record else None


def record_pipeline_end(
    journal: Journal, finally_address: str, end: PipelineEnd
) -> PipelineEnd:
    return _as_end(_once(journal, pipeline_end_address(finally_address), end._asdict))


def _as_end(value: Json) -> PipelineEnd:
    error = cast("str | None", as_map(value).get("error"))
    return PipelineEnd(text_at(value, "status"), error, text_at(value, "work"))


# Steps and gates


def wait_began(journal: Journal, step: str) -> float:
    """When the run first came to this `wait`."""
    return journal.put(Records.CHOICE, addresses.sub_address(step, "began"))["at"]


def claim_decision_event(journal: Journal, token: str) -> bool:
    """True for the one pass that is to send the event for this gate's decision."""
    return journal.claim(Records.CHOICE, _of_run(f"told-{token}"))


def mark_used(journal: Journal, gate: str) -> None:
    """The run acts on this gate's yes, so its own steps may change the files from now on."""
    journal.put(Records.CHOICE, addresses.sub_address(gate, "used"))


def is_used(journal: Journal, gate: str) -> bool:
    return bool(journal.get(Records.CHOICE, addresses.sub_address(gate, "used")))


def note_why_asked_again(journal: Journal, gate: str, why: str) -> None:
    """Call once the gate has been voided."""
    journal.put(Records.CHOICE, addresses.sub_address(gate, "differs"), value=why)


def why_asked_again(journal: Journal, gate: str) -> str:
    record = journal.get(Records.CHOICE, addresses.sub_address(gate, "differs"))
    return as_text(record["value"]) if record else ""


def spent_at_approval(
    journal: Journal, gate: str, spent: Usage, unpriced_tokens: int
) -> tuple[Usage, int]:
    """These two amounts, as they were when a yes at this gate raised a budget."""
    fields = {"spent": usage_to_json(spent), "value": unpriced_tokens}
    record = journal.put(Records.CHOICE, gate, **fields)
    # An earlier release did not count unpriced tokens.
    return usage_from_json(record["spent"]), cast(int, record.get("value", 0))


def outdated_before(journal: Journal, step: str) -> JsonMap | None:
    """The reviews and checks that were last found outdated as this step came up."""
    found = _outdated_records(journal, step)
    return as_map(found[-1]["value"]) if found else None


def record_outdated(journal: Journal, step: str, outdated: JsonMap) -> JsonMap:
    address = _outdated_address(step, len(_outdated_records(journal, step)) + 1)
    return as_map(_once(journal, address, lambda: outdated))


def _outdated_records(journal: Journal, step: str) -> list[ChoiceRecord]:
    found: list[ChoiceRecord] = []
    while each := journal.get(Records.CHOICE, _outdated_address(step, len(found) + 1)):
        found.append(each)
    return found


def _outdated_address(step: str, number: int) -> str:
    return addresses.sub_address(step, f"outdated-{number}")


def add_help(journal: Journal, step: str, given: JsonMap) -> str:
    """Returns its address. It belongs to the run, so that it outlasts a void of the step."""
    address = _help_address(step, len(helps_for(journal, step)) + 1)
    journal.put(Records.CHOICE, address, value=given)
    return address


def helps_for(journal: Journal, step: str) -> list[Json]:
    """Oldest first."""
    found: list[Json] = []
    while each := journal.get(Records.CHOICE, _help_address(step, len(found) + 1)):
        found.append(each["value"])
    return found


def take_help(journal: Journal, step: str, digest: str, taken: JsonMap) -> None:
    _once(journal, _of_run(f"helped-{digest} {step}"), lambda: taken)


def taken_helps(journal: Journal) -> list[tuple[float, Json]]:
    """Each with its time, oldest first."""
    records = _by_suffix(journal, _of_run("helped-")).values()
    return [(r["at"], r["value"]) for r in sorted(records, key=lambda r: r["at"])]


def _help_address(step: str, number: int) -> str:
    return _of_run(f"help-{number} {step}")


def note_steered_writer(journal: Journal, step: str, about: JsonMap) -> None:
    """An outsider's text may have chosen its files, which outlast a void of the step."""
    _once(journal, steered_writer_address(step), lambda: about)


def steered_writers(journal: Journal) -> dict[str, JsonMap]:
    noted = _by_suffix(journal, steered_writer_address(""))
    return {step: as_map(record["value"]) for step, record in noted.items()}


def steered_writer_address(step: str) -> str:
    return _of_run(f"steered {step}")


def early_result(journal: Journal, address: str) -> Result | None:
    """That of a tool call which waited, or of an action of a prompt-only run.

    Both have a result before their step has a record.
    """
    record = journal.get(Records.CHOICE, addresses.sub_address(address, "result"))
    return result_from_json(record["result"]) if record else None


def record_early_result(
    journal: Journal, address: str, result: Result, **checkout: object
) -> Result:
    key = addresses.sub_address(address, "result")
    record = journal.put(Records.CHOICE, key, result=result_to_json(result), **checkout)
    return result_from_json(record["result"])


def with_checkout(journal: Journal) -> list[ChoiceRecord]:
    """The early results that say how they left the checkout, voided ones too."""
    return [record for record in journal.every(Records.CHOICE) if "checkout" in record]


def prepared_phase(journal: Journal, step: str, prepare: Callable[[], Json]) -> Json:
    """How things stood when a prompt-only run first handed this phase out."""
    return _once(journal, addresses.sub_address(step, "prepared"), prepare)


# Runs that an earlier release began


def went_on_after_no(journal: Journal, gate: str, has_later_work: bool) -> bool:
    """Settled once, since this release may add work too."""
    address = addresses.sub_address(gate, "went-on")
    return bool(_once(journal, address, lambda: has_later_work))


def version_after_no(journal: Journal, token: str, store: Callable[[], str]) -> str:
    """The name of the first version of the pipeline that met this gate's rejection."""
    return str(_once(journal, _of_run(f"rejected-{token[-8:]}"), store))


def mark_error_quoted(journal: Journal, address: str) -> None:
    """The failure of this step's used-up `restart` quotes the step's own error."""
    journal.put(Records.CHOICE, addresses.sub_address(address, "quoted"))


def is_error_quoted(journal: Journal, address: str) -> bool:
    return bool(journal.get(Records.CHOICE, addresses.sub_address(address, "quoted")))


def mark_new_rules(journal: Journal, point: str) -> None:
    """After this address, the present rules for missing values apply."""
    journal.put(Records.CHOICE, addresses.sub_address(point, "new-rules"))


def has_new_rules(journal: Journal, point: str) -> bool:
    return bool(journal.get(Records.CHOICE, addresses.sub_address(point, "new-rules")))
