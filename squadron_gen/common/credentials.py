"""Tell which values are credentials, though nobody has declared them to be secrets.

A variable or an argument is named like a key if its last word is one of those listed,
as in `AWS_SECRET_ACCESS_KEY`, `api_token` and `apiKey`. Names such as `API_KEY_PROD`,
`DB_PWD` and `SLACK_WEBHOOK_URL` count too, if the value has a run of 16 or more mixed
letters and digits. Ordinary values are left alone:

- A value of under 8 characters, a path, or one word of up to 12 letters, such as
  `postgres`.
- A plain stand-in, such as `test-key` or `your_api_key_here`.
- A key or token of a harmless kind, such as `CACHE_KEY` or `page_token`.
- An amount or a setting, such as `MAX_TOKENS` or `ACCESS_TOKEN_TTL`.
- A key that is a few lowercase words, such as `feature_key: new-checkout`, unless its
  name has a word like `api` or `secret`.
- A label under a name that could mean either, such as `S3_KEY=reports/sales.csv` or
  `JIRA_KEY=SHOP-12`. Any other value of `S3_KEY`, `JIRA_KEY`, `PROJECT_KEY` or
  `ROUTING_KEY` is masked.
- The name of a stored secret, such as `tls_secret=web-tls-cert`,
  `db_secret=prod/db/password` or an ARN.

To mask such a value all the same, declare it under `secrets`.
"""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from squadron_gen.common.masking import Masker, without_references
from squadron_gen.common.values import Json

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
LAST_WORDS = {
    *("key", "apikey", "token", "authtoken", "secret", "pat", "credentials"),
    *("password", "passwd", "pass", "passphrase", "pgpassword"),
}
_LAST_PAIRS = {("auth", "string"), ("key", "base")}
# Before `key` or `token`, these words name something that is no secret.
HARMLESS_KINDS = {
    "key": {
        *("public", "pub", "publishable", "host", "gpg", "cache", "idempotency"),
        *("sort", "primary", "foreign", "partition", "object"),
        *("issue", "ticket", "page", "next"),
    },
    "token": {"public", "idempotency", "page", "next", "eos", "bos", "pad"},
}
# Before `key`, these name a credential or else a label, such as an object's in S3.
_AMBIGUOUS_KINDS = {"s", "routing", "jira", "project"}
# With one of these in its name, a `secret` made of words is the name of a stored one.
_STORE_WORDS = {
    *("tls", "ssl", "cert", "certificate", "ca", "pull", "existing", "ingress"),
    *("k", "kube", "kubernetes"),
}
# Just before `secret`, these name the credential itself, whatever else the name has.
_OWNERS = {"client", "webhook", "cookie"}
# Such as `web-tls-cert`, `prod/db/password`, or a secret's address in AWS or 1Password.
_STORED_SECRET = re.compile(
    r"[a-z0-9.-]+-(?:tls|certs?|creds|credentials)"
    r"|[a-z]{2,16}(?:/[a-z][a-z_-]{1,23})+"
    r"|(?:arn:aws[\w-]*:secretsmanager:|op://)\S+"
)
# Such as a secret key of AWS, which has slashes as a path does.
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{32,}={,2}")
# With one of these in its name, a `key` is a credential even if it is made of words.
_SECRET_KINDS = {
    *("api", "secret", "access", "private", "auth", "app", "admin", "master"),
    *("signing", "encryption", "license", "session", "jwt", "hmac"),
}
# Anywhere in a name, as in `API_KEY_PROD`, these count if the value looks generated.
_HINT = re.compile(
    r"token(?!iz)|secret(?!ar[yi])|passw(?!ordless)|(?:api|access|private)[-_]?key"
    r"|webhook|_(?:pwd|auth)\Z",
    re.IGNORECASE,
)
# As a name's last word, these say something about a credential, and are not one.
_ABOUT = {
    *("id", "name", "arn", "file", "path", "dir", "address", "version"),
    *("hash", "sha", "digest", "url", "uri", "endpoint", "type", "enabled"),
    *("limit", "budget", "count", "length", "size", "ttl", "timeout", "lifetime"),
    *("expiry", "expiration", "seconds", "minutes", "hours", "days"),
}
# With one of these in its name, `tokens` are those that a model counts.
_AMOUNTS = {
    *("max", "min", "num", "total", "per", "limit", "budget", "used"),
    *("input", "output", "prompt", "completion", "context", "thinking"),
}
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
# Such as `new-checkout`, `cart.title` or `deploy/id_ed25519`.
_PHRASE = re.compile(r"[a-z]{1,16}\d{,5}(?:[-_./][a-z]{1,16}\d{,5})+")
_SHORTEST = 8
# Such as `postgres` or `changeme`, which stands all over a project for other reasons.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,11}|[A-Z]{,12}")
# Such as `PROJ-1234` or `reports/2024.csv`.
_PLAIN_NAME = re.compile(r"(?:(?:[A-Za-z]{1,16}|\d{1,8})(?:[-_./: ]+|\Z))+")
_PATH = re.compile(r"[/\s]|\.\w{1,8}\Z")
_TICKET = re.compile(r"[A-Z][A-Z0-9_]{1,9}-\d+")
# Such as `test-api-key` or `your_token_here`: only these words, and one of the first.
_STAND_IN_WORDS = {"test", "testing", "fake", "dev", "example", "your", "change", "not"}
_FILLER_WORDS = {
    *("api", "key", "token", "secret", "password", "access", "sk", "a", "real"),
    *("here", "me", "needed", "only", "123"),
}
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


def may_name_a_credential(name: str) -> bool:
    """For a variable or an argument whose value is not known yet."""
    return _is_named_like_a_key(name) or _hints_at_a_key(name)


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
    if not _is_named_like_a_key(name):
        return _hints_at_a_key(name) and _looks_generated(value)
    if _is_ordinary(value):
        return False
    # A `key` is often that of a ticket, a feature, a setting or a stored object.
    if name.lower() == "key":
        return not _PLAIN_NAME.fullmatch(value)
    *kinds, last = _words(name)
    if last in ("secret", "credentials"):
        return not _names_a_stored_secret(kinds, last, value)
    if last != "key" or not _SECRET_KINDS.isdisjoint(kinds):
        return True
    if _AMBIGUOUS_KINDS.intersection(kinds[-1:]):
        return _is_more_than_a_label(value)
    return not _PHRASE.fullmatch(value)


def _names_a_stored_secret(kinds: list[str], last: str, value: str) -> bool:
    # Oracle and Neo4j write a login as `user/password`.
    if last == "credentials" and value.count("/") == 1:
        return False
    if _STORED_SECRET.fullmatch(value) and not _looks_generated(value):
        return True
    if (_SECRET_KINDS | _OWNERS).intersection(kinds[-1:]):
        return False
    return bool(_STORE_WORDS.intersection(kinds) and _PHRASE.fullmatch(value))


def _is_more_than_a_label(value: str) -> bool:
    if any(form.fullmatch(value) for form in (_PLAIN_NAME, _PHRASE, _TICKET)):
        return False
    if _BASE64.fullmatch(value) or "+" in value:
        return True
    if _PATH.search(value):
        return False
    # Such as `com.example:shop`, and unlike a JWT or `user:token`.
    is_dotted_name = bool(re.search("[.:]", value)) and not _looks_generated(value)
    return not is_dotted_name


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@functools.cache
def _is_named_like_a_key(name: str) -> bool:
    *_, kind, last = "", "", *_words(name)
    if kind in HARMLESS_KINDS.get(last, ()):
        return False
    return last in LAST_WORDS or (kind, last) in _LAST_PAIRS


@functools.cache
def _hints_at_a_key(name: str) -> bool:
    *_, kind, last = "", "", *(words := _words(name))
    if (kind, last) == ("webhook", "url"):
        return True
    if _AMOUNTS.intersection(words):
        name = re.sub("tokens", "", name, flags=re.IGNORECASE)
    is_harmless = last in _ABOUT or kind in HARMLESS_KINDS.get(last, ())
    return not is_harmless and bool(_HINT.search(name))


def _looks_generated(value: str) -> bool:
    runs = _LONG_RUN.findall(value)
    is_mixed = any(not (run.isalpha() or run.isdigit()) for run in runs)
    return is_mixed and len(value.split()) == 1 and not _is_ordinary(value)


def _is_ordinary(value: str) -> bool:
    if len(value) < _SHORTEST or _PLAIN_WORD.fullmatch(value):
        return True
    words = set(re.split(r"[-_ ]", value.lower()))
    if words & _STAND_IN_WORDS and words <= _STAND_IN_WORDS | _FILLER_WORDS:
        return True
    is_path = value.startswith(("~/", "./", "../")) or (
        value.startswith("/") and os.path.exists(value)
    )
    return is_path or bool(_UNEXPANDED.fullmatch(value))
