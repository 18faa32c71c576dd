"""Tell which values are credentials, though nobody has declared them to be secrets."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from squadron_gen.common.masking import Masker, without_references
from squadron_gen.common.values import Json

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LAST_WORDS = {
    *("key", "apikey", "token", "authtoken", "secret", "pat", "credentials"),
    *("password", "passwd", "pass", "passphrase", "pgpassword"),
}
_LAST_PAIRS = {("auth", "string"), ("key", "base")}
# Before `key` or `token`, these words name something that is no secret.
_HARMLESS_KINDS = {
    *("public", "pub", "publishable", "host", "gpg", "cache", "idempotency"),
    *("sort", "primary", "foreign", "partition", "object", "s", "routing"),
    *("issue", "ticket", "jira", "project", "page", "next", "eos", "bos", "pad"),
}
_SHORTEST = 8
# Such as `postgres` or `changeme`, which stands all over a project for other reasons.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,11}|[A-Z]{,12}")
# Such as `PROJ-1234` or `reports/2024.csv`.
_PLAIN_NAME = re.compile(r"(?:(?:[A-Za-z]{1,16}|\d{1,8})(?:[-_./: ]+|\Z))+")
_UNEXPANDED = re.compile(r"\$\{\w+\}|\$[A-Z_]+")
_URL_LOGIN = re.compile(r"""://([^\s/?#:"']*)(?::([^\s/?#"']*))?@(?=[\w\[])""")
_TOKEN_AS_USER = re.compile(r"(?=.*\d)[\w-]{20,}")


def credentials_in(named: Mapping[str, Json]) -> dict[str, str]:
    """Among variables or arguments: those named like keys, and the logins in URLs.

    Each is given under a name that tells where it was found.
    """
    found = {}
    for name, value in named.items():
        if not isinstance(value, str):
            continue
        if _is_key(name, value.strip()):
            found[name] = value
        for number, login in enumerate(url_credentials(value), 1):
            found[f"{name}.{number}"] = login
    return found


def masked_arguments(args: Mapping[str, Json]) -> dict[str, Json]:
    """A run's arguments, as people are shown them."""
    shown = without_references(dict(args))
    return Masker(credentials_in(shown).values())(shown)


def url_credentials(text: str) -> Iterator[str]:
    """The passwords and tokens in the URLs that a text holds."""
    for user, password in _URL_LOGIN.findall(text) if "@" in text else ():
        if _TOKEN_AS_USER.fullmatch(user):
            yield user
        if password in ("", user, "password", "x-oauth-basic"):
            continue
        if _UNEXPANDED.fullmatch(password):
            continue
        if _is_ordinary(password):
            # Alone, it would be found where it is no password.
            yield f"{user}:{password}@"
        else:
            yield unquote(password)


def without_logins(text: str) -> str:
    return _URL_LOGIN.sub("://", text)


def _is_key(name: str, value: str) -> bool:
    if not _is_named_like_a_key(name) or _is_ordinary(value):
        return False
    # A bare `key` is more often that of a ticket, a cache or a stored object.
    return name.lower() != "key" or not _PLAIN_NAME.fullmatch(value)


@functools.cache
def _is_named_like_a_key(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    *_, kind, last = "", "", *words
    if last in ("key", "token") and kind in _HARMLESS_KINDS:
        return False
    return last in _LAST_WORDS or (kind, last) in _LAST_PAIRS


def _is_ordinary(value: str) -> bool:
    if len(value) < _SHORTEST or _PLAIN_WORD.fullmatch(value):
        return True
    is_path = value.startswith(("~/", "./", "../")) or (
        value.startswith("/") and os.path.exists(value)
    )
    return is_path or bool(_UNEXPANDED.fullmatch(value))
