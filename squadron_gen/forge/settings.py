"""Which forge and repository a pipeline works with, and where its token is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from squadron_gen.common.credentials import without_logins
from squadron_gen.common.errors import UserError

ForgeKind = Literal["github", "gitea"]
# Holds the token for git's credential helper, and the value of a Secret block.
TOKEN_VARIABLE = "SQUADRON_FORGE_TOKEN"
GITHUB = "https://github.com"
_USUAL_VARIABLES = {"github": "GITHUB_TOKEN", "gitea": "GITEA_TOKEN"}
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[^:/]+|\[[^]]+\])(?::\d+(?=/))?[:/]"
    r"(?:.*/)?(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


class Location(NamedTuple):
    """One repository on one forge."""

    kind: ForgeKind
    # That of the forge's web pages, with no slash at its end.
    url: str
    # OWNER/NAME.
    repository: str

    @property
    def git_url(self) -> str:
        return f"{self.url}/{self.repository}.git"


@dataclass(frozen=True, kw_only=True)
class Forge:
    """A pipeline's `forge` key. With no settings it is GitHub, found from the remote."""

    kind: ForgeKind = "github"
    url: str | None = None
    repository: str | None = None
    # The variable that holds the token, and the Secret block that fills it.
    token: str | None = None
    token_block: str | None = None
    # Whether a trigger has `from: anyone`.
    anyone_may_start: bool = False

    @property
    def variable(self) -> str:
        usual = TOKEN_VARIABLE if self.token_block else _USUAL_VARIABLES[self.kind]
        return self.token or usual

    def base_url(self, env: Mapping[str, str]) -> str:
        """Never taken from a remote, which would then decide who is sent the token."""
        return (self.url or env.get("GITHUB_SERVER_URL") or GITHUB).rstrip("/")

    def locate(self, remote: str | None, env: Mapping[str, str]) -> Location:
        """`remote` is the address of the checkout's `origin`, if it has one."""
        url = self.base_url(env)
        if self.repository:
            return Location(self.kind, url, self.repository)
        if not remote:
            raise UserError(
                'there is no git remote "origin" to tell the repository from; add'
                ' "repository: OWNER/NAME" under "forge"'
            )
        found, host = _REMOTE.fullmatch(remote), urlsplit(url).hostname
        # GitHub serves SSH on the port of HTTPS under this prefix.
        if not found or found["host"].lower().strip("[]") not in (host, f"ssh.{host}"):
            raise UserError(
                f'the remote "origin" is {without_logins(remote)}, which is not on'
                f' {url}; say where it is with "kind", "url" and "repository" under'
                ' "forge"'
            )
        return Location(self.kind, url, found["repository"])
