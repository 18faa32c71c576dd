"""Have git sign in to a forge with a token that is in no file and no command line."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from squadron_gen.forge.settings import TOKEN_VARIABLE


def git_settings(url: str, variable: str, first: int = 0) -> dict[str, str]:
    """The variables that have git read its password for this forge from `variable`.

    `first` is the number of settings that the environment has already.
    """
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    helper = (
        f'!f() {{ test -z "${variable}" || printf'
        f' "username=x-access-token\\npassword=%s\\n" ${variable}; }}; f'
    )
    settings = [
        # In place of any helper that would keep the token.
        (f"credential.{origin}.helper", ""),
        (f"credential.{origin}.helper", helper),
        # GitHub Actions leaves its own token here, whose pushes start no CI.
        (f"http.{origin}/.extraheader", ""),
    ]
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def signing_in(url: str, token: str, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`. Git gives the token to this forge's host alone."""
    settings = git_settings(url, TOKEN_VARIABLE, int(env.get("GIT_CONFIG_COUNT") or 0))
    return {**settings, TOKEN_VARIABLE: token, "GIT_TERMINAL_PROMPT": "0"}
