"""Match a rule's `run`, a regular expression, against a step's command."""

import re
from itertools import product

from squadron_gen.analysis.unparsing import unparse
from squadron_gen.compiler import model
from squadron_gen.syntax.commands import Words, checked_commands, simple_commands

_GAP = re.compile(r"(?:\\\n|[ \t])+")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
# What a parsed command has lost: operators, quotes, assignments and its program's folder.
_SHELL_SYNTAX = re.compile(r"""[&;<>"'=/]|\\\|""")
# A program, its subcommand, and that one's subcommand.
_LEADING_WORDS = 3


def may_run(pattern: str, command: model.ShellCommand) -> bool:
    if any(isinstance(part, model.CommandValue) and part.raw for part in command.parts):
        return True
    script = unparse(command)
    return _is_in_text(pattern, script) or any(
        _is_in_words(pattern, words) or _may_become(pattern, words)
        for words in simple_commands(script)
    )


def surely_runs(pattern: str, command: model.ShellCommand) -> bool:
    """Whether the step completes only if such a command has passed."""
    script = unparse(command)
    if not any(_is_in_words(pattern, words) for words in simple_commands(script)):
        return bool(_SHELL_SYNTAX.search(pattern)) and _is_in_text(pattern, script)
    return any(
        _is_in_words(pattern, words) and words[0] not in ("echo", "printf")
        for words in checked_commands(script, errexit=command.is_bash)
    )


def _is_in_text(pattern: str, script: str) -> bool:
    code = _COMMENT.sub("", script)
    spellings = code, _GAP.sub(" ", code)
    return any(re.search(pattern, each, re.MULTILINE) for each in spellings)


def _is_in_words(pattern: str, words: Words) -> bool:
    return bool(re.search(pattern, " ".join(words)))


def _may_become(pattern: str, words: Words) -> bool:
    """Whether a value may complete the match, as in `git ${args.verb}`."""
    unescaped = re.sub(r"\\[A-Za-z]", " ", pattern)
    named = set(re.findall(r"[\w-]+", unescaped))
    choices: list[set[str]] = []
    has_named_word = False
    for word in words[:_LEADING_WORDS]:
        choices.append(named if word.startswith("$") else named & {word})
        has_named_word |= word in named
        spellings = map(" ".join, product(*choices))
        if has_named_word and any(re.fullmatch(pattern, each) for each in spellings):
            return True
    return False
