"""Lower a pipeline's `deploy`, `signers` and `results` keys."""

import re
from collections.abc import Iterator, Mapping
from typing import cast

from squadron_gen.common.arguments import conform
from squadron_gen.common.errors import suggest
from squadron_gen.common.forge_triggers import NUMBER
from squadron_gen.common.values import Json, JsonMap, as_map
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.compiler.frontend.forge_triggers import (
    check_trigger,
    with_forge_triggers_apart,
)
from squadron_gen.compiler.frontend.notify import check_notify, lower_notify
from squadron_gen.compiler.frontend.reader import check_variable
from squadron_gen.compiler.model import DeployBlock, HostingKeys, Param
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

_KEY = re.compile(r"\s(?:sk-)?(?:ssh|ecdsa)-\S+\s+AAAA[A-Za-z0-9+/=]+(?:\s|$)")
_BLOCK = re.compile(r"[a-z0-9-]+")
_SIGNERS_BYTES = 1_000_000
# What Prefect fills in, wherever it stands in prefect.yaml.
_PLACEHOLDER = re.compile(r"{{\s*[\w.\-\[\]$]+\s*}}")
_BY_NAME = re.compile(r"squadron[-_.]gen\s*(\[[^]]*\])?\s*($|[<>=!~;(])", re.IGNORECASE)
_PASSWORD = re.compile(r"https?://[^/@\s]+@")


def lower_hosting(
    root: Item, params: Mapping[str, Param], report: Report
) -> HostingKeys:
    hosting: HostingKeys = {}
    if root["signers"]:
        hosting["signers"] = _signers(root["signers"], report)
    if results := root["results"]:
        hosting["results"] = results.text
        kind, _, name = results.text.partition("/")
        if not (_BLOCK.fullmatch(kind) and _BLOCK.fullmatch(name)):
            hint = "write TYPE/NAME, such as s3-bucket/outputs"
            report.error(results.span, "this does not name a block", hint)
    if root["deploy"].is_map:
        hosting["deploy"] = _deploy(root["deploy"], params, report)
    return hosting


def _signers(item: Item, report: Report) -> str:
    """The file's entries. Comments are left out, so that they change no module."""
    path = item.document.source.path.parent / item.text
    hint = "each line is a name and a public key: NAME ssh-ed25519 AAAA..."
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_SIGNERS_BYTES)
    except (OSError, ValueError) as error:
        report.error(item.span, f"cannot read the signers file: {error}", hint)
        return ""
    lines = {n: line.strip() for n, line in enumerate(text.split("\n"), 1)}
    lines = {n: line for n, line in lines.items() if line and line[0] != "#"}
    if faulty := [n for n, line in lines.items() if not _KEY.search(line)]:
        report.error(item.span, f"line {faulty[0]} of {path} is not a signer", hint)
    elif not lines:
        report.error(item.span, f"{path} names nobody", hint)
    return "".join(f"{line}\n" for line in lines.values())


def _deploy(deploy: Item, params: Mapping[str, Param], report: Report) -> DeployBlock:
    base = _block(deploy, params, report)
    environments = {}
    for name, item in deploy["environments"].entries().items():
        if not _BLOCK.fullmatch(name):
            message = f'"{name}" cannot end the name of a deployment'
            report.error(item.key_span, message, "use a-z, 0-9 and -")
        merged = _over(base, _block(item, params, report))
        check_notify(item["notify"], merged, report)
        environments[name] = with_forge_triggers_apart(merged)
        _check_starts(item, deploy, params, report, f" in {name}")
    if not environments:
        _check_starts(deploy, deploy, params, report, "")
        check_notify(deploy["notify"], base, report)
    base = with_forge_triggers_apart(base)
    whole = {**base, "environments": environments} if environments else base
    # The schema has checked it, and `_data` has dropped what that refused.
    return cast(DeployBlock, whole)


def _over(base: JsonMap, own: JsonMap, whole: bool = False) -> JsonMap:
    """Maps are merged key by key. With `whole`, the values are not looked into."""
    merged = {**base, **own}
    for key, value in own.items() if not whole else ():
        if isinstance(value, dict) and isinstance(beneath := base.get(key), dict):
            merged[key] = _over(beneath, value, whole=key == "args")
    return merged


def _block(deploy: Item, params: Mapping[str, Param], report: Report) -> JsonMap:
    """The keys that `deploy`, or one of its environments, sets itself."""
    lowered = as_map(_data(deploy))
    lowered.pop("environments", None)
    if deploy["args"]:
        lowered["args"] = _args(deploy["args"], params, report)
    if deploy["notify"]:
        lowered["notify"] = lower_notify(deploy["notify"], report)
    for key in lowered.keys() & {"schedules", "triggers"}:
        starts = [each for each in deploy[key].items() if each.is_map]
        lowered[key] = [_start(each, params, report) for each in starts]
    for schedule in deploy["schedules"].items():
        _check_schedule(schedule, report)
    for trigger in deploy["triggers"].items():
        if trigger.is_map:
            check_trigger(trigger, params, report)
    _check_secrets(deploy, report)
    for package in _texts(deploy["packages"], deploy["jobVariables"]["pip_packages"]):
        if _BY_NAME.match(package.text.strip()):
            hint = "give a wheel's path, or squadron-gen @ git+https://...@COMMIT"
            message = "squadron-gen is not on PyPI, where the name could be anyone's"
            report.error(package.span, message, hint)
        elif _PASSWORD.search(package.text) and "${" not in package.text:
            hint = "commit a wheel instead, or let pip read ${NAME} on the worker"
            report.error(package.span, "the address holds a user or a token", hint)
        elif not package.text.isprintable():
            report.error(package.span, "a package takes one line", "split it up")
    scheduled = [each["args"] for each in deploy["schedules"].items()]
    for text in _texts(deploy["args"], deploy["tags"], deploy["packages"], *scheduled):
        if found := _PLACEHOLDER.search(text.text):
            message = f"Prefect would replace {found[0]} when this is deployed"
            report.error(text.span, message, "remove the double braces")
    return lowered


def _check_starts(
    own: Item,
    base: Item,
    params: Mapping[str, Param],
    report: Report,
    where: str,
) -> None:
    """A schedule or a trigger has nobody to ask for a missing argument."""
    required = [name for name, param in params.items() if param.must_be_given]
    for key in ("schedules", "triggers"):
        for start in (own[key] or base[key]).items():
            given = start["args"], own["args"], base["args"]
            for name in required if start.is_map else ():
                is_on_forge = key == "triggers" and (
                    start["forge"] or not start["expect"]
                )
                is_from_forge = is_on_forge and name == NUMBER
                if not (is_from_forge or any(args[name] for args in given)):
                    message = (
                        f'runs started by this{where} would lack the argument "{name}"'
                    )
                    report.error(start.span, message, 'give it under "args"')


def _start(start: Item, params: Mapping[str, Param], report: Report) -> Json:
    is_trigger = start.location[-2] == "triggers"
    args = _args(start["args"], params, report, templates=is_trigger)
    lowered = as_map(_data(start)) | {"args": args}
    if seconds := read_seconds(start["interval"], report):
        lowered["interval"] = seconds
    return lowered


def _args(
    args: Item, params: Mapping[str, Param], report: Report, *, templates: bool = False
) -> JsonMap:
    values: JsonMap = {}
    for name, item in args.entries().items():
        if not (param := params.get(name)):
            message = f'the pipeline has no argument "{name}"'
            report.error(item.key_span, message, suggest(name, params))
        elif item.text and (param.type == "string" or templates and "{{" in item.text):
            values[name] = item.text
        elif item:
            try:
                values[name] = conform(item.data(), param.type)
            except ValueError as error:
                report.error(item.span, f'"{name}" {error}', "change it")
    return values


def _check_schedule(schedule: Item, report: Report) -> None:
    # Imported here, so that a pipeline with no schedule does not wait for them.
    import zoneinfo

    from squadron_gen.common.cron import cron_fault

    cron, zone = schedule["cron"], schedule["timezone"]
    kinds = [key for key in ("cron", "interval", "rrule") if schedule[key]]
    if schedule.is_map and len(kinds) != 1:
        message = 'a schedule takes one of "cron", "interval" and "rrule"'
        report.error(schedule.span, message, 'for example cron: "0 3 * * *"')
    if cron and (fault := cron_fault(cron.text)):
        why, hint = fault
        report.error(cron.span, f"this is no cron schedule: {why}", hint, since=2)
    # A machine with no time zone data cannot tell.
    known = sorted(zoneinfo.available_timezones()) if zone else []
    if known and zone.text not in known:
        message = f'no time zone is called "{zone.text}"'
        report.error(zone.span, message, suggest(zone.text, known, most=5))


def _check_secrets(deploy: Item, report: Report) -> None:
    secrets = deploy["secrets"].entries()
    for name, item in secrets.items():
        check_variable(name, item, report)
    for block in (*secrets.values(), deploy["git"]["token"]):
        if block and not _BLOCK.fullmatch(block.text.removeprefix("secret/")):
            hint = "give the block's name, in a-z, 0-9 and -, never the secret itself"
            report.error(block.span, "this does not name a Secret block", hint)
    if _PASSWORD.match((url := deploy["repository"]["url"]).text):
        hint = 'put the token in a Secret block, and name that under "git"'
        report.error(url.span, "the address holds a user or a token", hint)
    for text in _texts(deploy["jobVariables"]):
        if "prefect.blocks.secret." in text.text:
            message = "Prefect would store this secret in the deployment, in clear"
            report.error(text.span, message, 'list it under "secrets" instead', since=2)


def _texts(*items: Item) -> Iterator[Item]:
    for item in items:
        if item.is_text:
            yield item
        yield from _texts(*item.items(), *item.entries().values())


def _data(item: Item) -> Json:
    """The value without the parts that are empty, or that the schema refused."""
    if item.is_map:
        return {key: _data(entry) for key, entry in item.entries().items() if entry}
    return [_data(e) for e in item.items() if e] if item.is_list else item.data()
