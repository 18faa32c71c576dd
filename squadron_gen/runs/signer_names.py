"""Tell whose an SSH key is, so that a signed answer needs no `--as`."""

from collections.abc import Collection
from pathlib import Path

from squadron_gen.common.errors import UserError


def key_in(folder: Path, signers: str, wanted: Collection[str]) -> Path:
    """One that the signers file lists, and if possible under a name that is `wanted`."""
    listed = [key for key in sorted(folder.glob("*.pub")) if _lines_of(key, signers)]
    if not listed:
        raise UserError(
            f"the pipeline's signers list no key in {folder}; name yours with --key FILE"
        )
    fitting = (key for key in listed if set(names_of(key, signers)) & set(wanted))
    public = next(fitting, listed[0])
    # With no private half here, an SSH agent may hold that.
    return private if (private := public.with_suffix("")).is_file() else public


def names_of(key: Path, signers: str) -> list[str]:
    """Its names in the text of a signers file, less patterns. Only a signature proves one."""
    own = _lines_of(key, signers)
    lists = (
        line.split('"')[1] if line.startswith('"') else line.split()[0] for line in own
    )
    names = (name for each in lists for name in each.split(","))
    return [name for name in names if not set(name) & set("*?!")]


def _lines_of(key: Path, signers: str) -> list[str]:
    public = key if key.suffix == ".pub" else key.with_name(f"{key.name}.pub")
    try:
        _, data, *_ = public.read_text(errors="replace").split()
    except (OSError, ValueError):
        return []
    lines = (line.strip() for line in signers.splitlines())
    return [line for line in lines if data in line.split() and not line.startswith("#")]
