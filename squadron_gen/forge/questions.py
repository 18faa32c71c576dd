"""The comments that belong to a question on a pull request or an issue. Each is posted once.

Their marks are stored data.
"""

from squadron_gen.forge.answers import Refusal
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.marks import has_mark, is_ours, key_of, marked
from squadron_gen.forge.values import Comment, Issue

_CLOSED = "<!-- closed -->"
# Anyone can comment. Past this many replies to a question, only trusted people get one.
_MOST_REPLIES = 25


def issue_for_question(
    client: ForgeClient, key: str, title: str, body: str, since: float
) -> Issue:
    """Open it, unless the one with this key has been opened since then and is open."""
    key = f"issue {key}"
    for issue in client.issues_since(since):
        if issue.is_open and issue.author == client.me and has_mark(issue.body, key):
            return issue
    return client.open_issue(title, marked(key, body))


class QuestionThread:
    """As the comments stood when it was made.

    A question that is not `about_commit` has another mark, since it settles no review.
    """

    def __init__(
        self,
        client: ForgeClient,
        number: int,
        short_id: str,
        *,
        about_commit: bool = True,
    ) -> None:
        self._client, self._number, self._id = client, number, short_id
        self.comments = client.comments(number)
        own = (each for each in self.comments if is_ours(client, each))
        self._own = {key_of(each.body): each for each in own}
        self._key = f"{'question' if about_commit else 'run-question'} {short_id}"

    @property
    def asked(self) -> Comment | None:
        return self._own.get(self._key)

    def ask(self, text: str) -> Comment:
        return self._post(self._key, text)

    @property
    def _text(self) -> str:
        body = self.asked.body if self.asked else ""
        return body.removeprefix(marked(self._key, "")).strip()

    @property
    def is_closed(self) -> bool:
        return self._text.startswith(_CLOSED)

    def close(self, outcome: str) -> None:
        """An edit, which notifies nobody."""
        if self.asked and not self.is_closed:
            body = marked(self._key, f"{_CLOSED}\n{outcome}\n\n{self._text}")
            self._client.edit_comment(self.asked, body)

    @property
    def last_closed(self) -> float:
        """When another question about a commit was last put or closed."""
        others = (
            comment
            for key, comment in self._own.items()
            if key.startswith("question ") and key != self._key
        )
        return max((each.updated for each in others), default=0)

    @property
    def refused(self) -> set[str]:
        """The names of the answers that this question has turned away."""
        prefix = f"refusal {self._id} "
        return {key.removeprefix(prefix) for key in self._own if key.startswith(prefix)}

    def refuse(self, refusal: Refusal) -> None:
        answer, fault, is_trusted = refusal
        has_reply = any(
            key.startswith("refusal ") and key.endswith(f" {answer.name}")
            for key in self._own
        )
        if has_reply or (len(self.refused) >= _MOST_REPLIES and not is_trusted):
            return
        text = (
            f"@{answer.author.login}: [this {answer.kind}]({answer.source.url}) does not"
            f" count for the question `{self._id}`, since {fault}."
        )
        self._post(f"refusal {self._id} {answer.name}", text)

    def tell_of_move(self, text: str) -> None:
        self._post(f"moved {self._id}", text)

    def _post(self, key: str, text: str) -> Comment:
        if key not in self._own:
            self._own[key] = self._client.add_comment(self._number, marked(key, text))
        return self._own[key]
