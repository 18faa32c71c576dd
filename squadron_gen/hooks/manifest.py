"""Read `events.yaml`: which actions run on which event."""

from pathlib import Path

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.folders import config_dir
from squadron_gen.common.values import as_map
from squadron_gen.hooks.built_in import BUILT_IN, SQUADRONS_OWN
from squadron_gen.hooks.contract import REGISTERED, EventAction, EventType
from squadron_gen.hooks.plugins import Binding, import_plugin
from squadron_gen.lifecycle.documents import layout
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item, read_document
from squadron_gen.syntax.schema import check_schema


class BadManifest(UserError):
    def __init__(self, report: Report) -> None:
        super().__init__("\n".join(found.render() for found in report.sorted()))

    def shown(self) -> str:
        return str(self)


def project_manifest(project: Path) -> Path | None:
    return _manifest_in(project / layout.USER)


def _manifest_in(folder: Path) -> Path | None:
    paths = (folder / name for name in ("events.yaml", "events.yml"))
    return next((path for path in paths if path.exists()), None)


def _read(path: Path, report: Report) -> Item:
    document = read_document(path, report, None)
    if document and document.root:
        check_schema(document, "events", report)
    if not document or report.failed:
        raise BadManifest(report)
    return document.root


def plugin_names(manifest: Path) -> tuple[str, ...]:
    return _read(manifest, Report())["plugins"].texts()


def load_bindings(project: Path) -> list[Binding]:
    """In the order in which they run. This imports the manifest's plugins."""
    built_in = [Binding(e, action, {}) for action in BUILT_IN for e in action.events]
    if not (path := project_manifest(project) or _manifest_in(config_dir())):
        return built_in
    root = _read(path, report := Report())
    for item in root["plugins"].items():
        try:
            import_plugin(item.text, project.absolute())
        except (Exception, SystemExit) as error:  # noqa: BLE001 (it is the user's code)
            message = f'cannot import "{item.text}": {type(error).__name__}: {error}'
            report.error(item.span, message, "name a module in the project's folder")
            raise BadManifest(report) from None
    known = [*(action.name for action in BUILT_IN), *SQUADRONS_OWN]
    for item in root["disable"].items():
        if item.text not in known:
            message = f'no built-in action is called "{item.text}"'
            report.error(item.span, message, suggest(item.text, known))
    own = [
        _binding(EventType(event), item, report)
        for event, items in root["bindings"].entries().items()
        for item in items.items()
    ]
    if report.failed:
        raise BadManifest(report)
    kept = [b for b in built_in if b.action.name not in root["disable"].texts()]
    return [*kept, *filter(None, own)]


def _binding(event: EventType, item: Item, report: Report) -> Binding | None:
    actions: dict[str, EventAction] = {each.name: each for each in BUILT_IN}
    actions |= REGISTERED
    name, params = item["action"], as_map(item["params"].data())
    if not (action := actions.get(name.text)):
        message = f'no action is called "{name.text}"'
        report.error(name.span, message, suggest(name.text, actions))
        return None
    if event not in action.events:
        hint = f"it runs on: {', '.join(sorted(action.events))}"
        report.error(name.span, f'"{name.text}" does not run on {event}', hint)
    try:
        faults = action.validate(params) or []
    except Exception as error:  # noqa: BLE001 (it is the user's code)
        faults = [f"{type(error).__name__}: {error}"]
    for fault in faults:
        message = f"{name.text}: {getattr(fault, 'message', fault)}"
        report.error(name.span, message, 'change its "params"')
    return Binding(event, action, params, item.document.source.path)
