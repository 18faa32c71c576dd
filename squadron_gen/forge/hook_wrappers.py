"""Have git run a repository's hooks without the token that git itself is given.

A hook inherits git's environment, and may run what an agent wrote, such as the tests.
So git is pointed to a folder of wrappers, each of which runs the hook of its own name.
"""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import state_dir
from squadron_gen.common.hashing import fingerprint

# Where git keeps the settings of `git -c`, which outrank all others.
SETTINGS_VARIABLE = "GIT_CONFIG_PARAMETERS"
# All that a push, a fetch or a pull can run on this side.
_HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch"),
    *("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg"),
    *("post-commit", "post-merge", "post-checkout", "pre-rebase", "post-rewrite"),
    *("pre-push", "pre-auto-gc", "post-index-change"),
)
# Git runs this twice for each ref that it fetches, so its wrapper can take minutes.
REF_HOOK = "reference-transaction"
_WRAPPER = r"""
while [ "${GIT_CONFIG_PARAMETERS#"$_sq_own"}" != "$GIT_CONFIG_PARAMETERS" ]; do
    GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS#"$_sq_own"}
    GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS# }
done
[ -n "$GIT_CONFIG_PARAMETERS" ] || unset GIT_CONFIG_PARAMETERS
_sq_name=${0##*/}
_sq_hook=$(git rev-parse --git-path "hooks/$_sq_name") || exit
[ -f "$_sq_hook" ] && [ -x "$_sq_hook" ] && ! [ "$_sq_hook" -ef "$0" ] || exit 0

run_hook() {
    (sign_out; exec "$_sq_hook" "$@") && return
    _sq_status=$?
    echo "note: the hook $_sq_name ran without the forge's token" >&2
    return $_sq_status
}
if [ "$_sq_name" != pre-push ]; then
    run_hook "$@"
    exit
fi

# Git LFS uploads from this hook, and has to sign in. So it is run apart.
_sq_refs=$(cat)
refs() { [ -z "$_sq_refs" ] || printf '%s\n' "$_sq_refs"; }
refs | (export GIT_LFS_SKIP_PUSH=1; run_hook "$@") || exit
_sq_objects=$(ls -A "$(git rev-parse --git-common-dir)/lfs/objects" 2>/dev/null)
if [ -n "$_sq_objects$(git config lfs.storage)" ] && git lfs version >/dev/null 2>&1; then
    refs | git -c core.hooksPath=/dev/null lfs pre-push "$@"
fi
"""


def wrapping_hooks(signed_out: Mapping[str, str], *, with_ref_hook: bool) -> str:
    """The text to put first in `SETTINGS_VARIABLE`. Each hook then has these variables."""
    names = sorted(filter(str.isidentifier, signed_out))
    assignments = shlex.join(f"{name}={signed_out[name]}" for name in names)
    body = f"sign_out() {{ export {assignments}; }}{_WRAPPER}"
    hooks = [*_HOOKS, REF_HOOK] if with_ref_hook else _HOOKS
    home = state_dir() / "git-hooks"
    folder = home / fingerprint([body, list(hooks), str(home)])
    setting = "'{}'".format(f"core.hooksPath={folder}".replace("'", r"'\''"))
    if not folder.exists():
        _write(folder, hooks, f"#!/bin/sh\n_sq_own={shlex.quote(setting)}\n{body}")
    # Git would pass over them, and so over the repository's hooks.
    if not os.access(folder / "pre-push", os.X_OK):
        raise UserError(
            f"git's hooks are run through {folder}, where no program can be run; set"
            " SQUADRON_STATE_DIR to another folder"
        )
    return setting


def _write(folder: Path, hooks: Sequence[str], script: str) -> None:
    """It appears whole, however many processes write it at once."""
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "hooks")).mkdir()
        for name in hooks:
            (draft / name).write_text(script)
            (draft / name).chmod(0o500)
        with suppress(OSError):
            draft.rename(folder)
