"""Mark what we post, so that it is found again and never posted twice."""

from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.values import Comment

_OPENING = "<!-- squadron:"
# GitHub takes 65,536 characters.
_LONGEST = 60_000


def marked(key: str, body: str) -> str:
    """The mark comes first, where nothing in the body can hide it or pose as it."""
    if len(body) > _LONGEST:
        left_out = len(body) - _LONGEST
        body = f"{body[:_LONGEST]}\n\n[... {left_out:,} characters left out]"
    return f"{_OPENING}{key} -->\n{body}".rstrip()


def has_mark(text: str, key: str) -> bool:
    return text.startswith(marked(key, ""))


def is_marked(text: str) -> bool:
    """With whichever key."""
    return text.startswith(_OPENING)


def key_of(text: str) -> str:
    """That of a text which is marked."""
    return text.removeprefix(_OPENING).partition(" -->")[0]


def is_ours(client: ForgeClient, comment: Comment) -> bool:
    """The token may be a person's own, so its account alone does not tell."""
    return is_marked(comment.body) and comment.author == client.me


def find_comment(client: ForgeClient, number: int, key: str) -> Comment | None:
    """Anyone can copy a mark, so only the token's own comments count."""
    found = (each for each in client.comments(number) if has_mark(each.body, key))
    return next((each for each in found if is_ours(client, each)), None)


def put_comment(client: ForgeClient, number: int, key: str, body: str) -> Comment:
    """Post the comment with this key, or bring it up to date if it is there."""
    text = marked(key, body)
    if not (comment := find_comment(client, number, key)):
        return client.add_comment(number, text)
    return comment if comment.body == text else client.edit_comment(comment, text)
