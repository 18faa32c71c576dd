"""Tell whose an SSH key is, so that a signed answer needs no `--as`."""

from pathlib import Path


def names_of(key: Path, signers: str) -> list[str]:
    """Its names in the text of a signers file, less patterns. Only a signature proves one."""
    public = key if key.suffix == ".pub" else key.with_name(f"{key.name}.pub")
    try:
        _, data, *_ = public.read_text(errors="replace").split()
    except (OSError, ValueError):
        return []
    own = (line for line in signers.splitlines() if data in line.split())
    lists = (
        line.split('"')[1] if line.startswith('"') else line.split()[0] for line in own
    )
    names = (name for each in lists for name in each.split(","))
    return [name for name in names if not set(name) & set("*?!")]
