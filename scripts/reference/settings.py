"""The page that lists the settings."""

from reference_docstrings import listed, rules
from reference_markdown import prose, table

from squadron_gen.common import settings
from squadron_gen.common.default_budget import DEFAULT_BUDGET


def value(setting: settings.SettingSpec) -> str:
    if setting.is_duration:
        return "[duration](language.md#durations)"
    return listed(setting.choices) or {int: "whole number", str: "text"}[setting.kind]


def pages() -> dict[str, list[str]]:
    rows = []
    for name, setting in settings.KEYS.items():
        meaning = f"{setting.meaning}. {setting.rules}"
        if name in DEFAULT_BUDGET:
            meaning += f" The default is {DEFAULT_BUDGET[name]:,}."
        rows.append([f"`{name}`", value(setting), prose(meaning)])
    listing = table(["Setting", "Value", "Meaning"], rows)
    return {"settings": ["# Settings", *rules(settings), listing]}
