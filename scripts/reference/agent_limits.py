"""The pages about the built-in tools, and about what is kept from an agent."""

from reference_docstrings import described, listed, rules
from reference_markdown import table

from squadron_gen.agents.tools import (
    built_in,
    reading,
    sandbox,
    sandbox_layout,
    sandbox_network,
    writing,
)
from squadron_gen.common import credentials, key_files, write_bounds


def tools_page() -> list[str]:
    rows = [
        [f"`{name}`", f"`{tool.needs}`", listed(tool.model_fields), *described(tool)]
        for name, tool in built_in.TOOLS.items()
    ]
    return [
        "# The built-in tools",
        (
            "These are Squadron Gen's own tools, which the reference calls our tools. All"
            " but `shell` are the file tools. [Adapters](adapters.md) says which agents"
            " use them."
        ),
        table(["Tool", "Least `permissions`", "Arguments", "The model is told"], rows),
        *rules(built_in),
        "## Changing files",
        *rules(writing),
        "## Large files",
        (
            f"`read` gives about {reading.USUAL_PART:,} characters at a time, and at most"
            f" {reading.LONGEST_PART:,} of one line. `list` gives at most"
            f" {built_in.MOST_PATHS:,} paths."
        ),
        (
            f"`search` stops after {built_in.MOST_FOUND_CHARACTERS:,} characters of matches"
            f" or {built_in.SEARCH_SECONDS} seconds, looks at the first"
            f" {reading.LONGEST_LINE:,} characters of a line, and says what it has left"
            " out. It names the binary files that match, and skips"
            f" {listed(built_in.SKIPPED_FOLDERS)}."
        ),
    ]


def key_file_blocks() -> list[str]:
    kinds = {
        "Variables": key_files.DOTENV,
        "Private keys": key_files.PRIVATE_KEYS,
        "Logins and clouds": key_files.LOGINS,
        "Git's settings": key_files.GIT_SETTINGS,
    }
    return [
        "## Key files",
        (
            "Below `permissions: full`, an agent cannot read or search these files, unless"
            " its step has [`allowKeyFiles`](pipeline-agents.md#spawn-allowkeyfiles)."
        ),
        table(["Kind", "Patterns"], [[kind, listed(kinds[kind])] for kind in kinds]),
        (
            "A file of variables is left off the list if it is an example, as `.env.example`"
            f" and `sample.env` are. These words mark one: {listed(key_files.EXAMPLE_WORDS)}."
            f" Nothing in these folders is on the list: {listed(key_files.PACKAGE_FOLDERS)}."
        ),
        *rules(key_files),
        (
            "These variables name a file or a folder of keys:"
            f" {listed(sandbox_layout.KEY_PATH_VARIABLES)}."
        ),
    ]


def protected_blocks() -> list[str]:
    rows = [
        [what[0].upper() + what[1:], listed(patterns)]
        for what, patterns in write_bounds.PROTECTED.items()
    ]
    return [
        "## Protected paths",
        *rules(write_bounds),
        table(["What it is", "Patterns"], rows),
        (
            "A [`writes`](pipeline-agents.md#spawn-writes) that spells out a protected name"
            " lifts the protection."
        ),
    ]


def credential_blocks() -> list[str]:
    rows = [["Last words that name a key", listed(sorted(credentials.LAST_WORDS))]]
    for last, kinds in credentials.HARMLESS_KINDS.items():
        rows.append([f"Harmless kinds of `{last}`", listed(sorted(kinds))])
    return [
        "## Values that are named like keys",
        "These values are [masked](secrets.md#what-is-masked) without being declared.",
        *rules(credentials),
        table(["List", "Words"], rows),
    ]


def sandbox_blocks() -> list[str]:
    system = (*sandbox_layout.SYSTEM, *sandbox_layout.SYSTEM_STORES)
    return [
        "## Files and variables in the sandbox",
        "This is what a command sees in [the sandbox](sandbox.md).",
        *rules(sandbox_layout),
        f"The system's folders are {listed(system)}.",
        (
            "A command gets the pipeline's `env` without its"
            " [secrets](pipeline.md#top-level-secrets). From your environment it gets only"
            f" {listed(sandbox.INHERITED.pattern.split('|'))}."
        ),
        "## Connections from the sandbox",
        "A step reaches only the hosts in its [`network`](pipeline.md#step-network).",
        *rules(sandbox_network),
    ]


def pages() -> dict[str, list[str]]:
    limits = [
        "# What is kept from an agent",
        *key_file_blocks(),
        *protected_blocks(),
        *credential_blocks(),
        *sandbox_blocks(),
    ]
    return {"file-tools": tools_page(), "agent-limits": limits}
