"""Find the answers to a question on the forge, and judge which of them count."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

from squadron_gen.common.invisible import without_invisible
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.hidden_text import without_hidden_text
from squadron_gen.forge.marks import is_ours
from squadron_gen.forge.values import Comment, PullRequest, Review, User

_COMMAND = re.compile(
    r" {0,3}(?P<tick>`)?/squadron\s+(?P<verb>approve|reject)\b\s*(?P<id>\w*)"
    r"`?[\s:,.]*(?P<rest>.*)",
    re.IGNORECASE,
)
_PARSER = MarkdownIt("commonmark")
_NOT_PROSE = ("fence", "code_block", "html_block")


class Question(NamedTuple):
    """What is asked about, and who may answer."""

    number: int
    short_id: str
    # Without these it is the run's own question, which only a comment answers.
    commit: str = ""
    base: str = ""
    # Logins, and teams as ORGANIZATION/TEAM. With none, whoever may write approves.
    approvers: Sequence[str] = ()
    # Who started the run, if they may not approve.
    starter: User | None = None
    # By the forge's clock.
    deadline: float = math.inf
    # Those of the run's other gates, whose answers are not for this one to judge.
    other_ids: Collection[str] = ()


class Command(NamedTuple):
    approved: bool
    short_id: str
    # The rest of its comment.
    text: str


class Answer(NamedTuple):
    source: Comment | Review
    approved: bool
    at: float
    # Without hidden text.
    text: str
    # The one that a comment names.
    short_id: str = ""

    @property
    def kind(self) -> Literal["review", "comment"]:
        return "review" if isinstance(self.source, Review) else "comment"

    @property
    def name(self) -> str:
        """Marks hold it, so it is stored data."""
        return f"{self.kind} {self.source.id}"

    @property
    def author(self) -> User:
        return self.source.author


class Refusal(NamedTuple):
    answer: Answer
    # The end of a sentence that says why it does not count.
    fault: str
    # Whether its author has write access, or is a listed approver.
    is_trusted: bool


class Tally(NamedTuple):
    # Each person's last answer that counts.
    yeses: list[Answer]
    noes: list[Answer]
    refusals: list[Refusal]


def command_in(body: str) -> Command | None:
    """One that starts a line. One that is hidden, quoted or in a block is none."""
    if "/squadron" not in body.lower():
        return None
    shown = without_hidden_text(body)
    blocks = (t.map for t in _PARSER.parse(shown) if t.map and t.type in _NOT_PROSE)
    in_blocks = {at for block in blocks for at in range(*block)}
    lines, commands = shown.split("\n"), []
    for at, line in enumerate(lines):
        if at in in_blocks or not (found := _COMMAND.match(line)):
            continue
        approved = found["verb"].lower() == "approve"
        # As code, and with words after it, it is being talked about.
        if not (approved and found["tick"] and found["rest"]):
            text = "\n".join([*lines[:at], found["rest"], *lines[at + 1 :]]).strip()
            commands.append(Command(approved, found["id"].lower(), text))
    # A no outweighs a yes.
    return min(commands, key=lambda command: command.approved, default=None)


def _is_app(user: User) -> bool:
    return user.login.endswith("[bot]")


class AnswerReader:
    """For one look at the forge. `asked` is the comment that put the question."""

    def __init__(
        self,
        client: ForgeClient,
        question: Question,
        asked: Comment,
        comments: Sequence[Comment],
    ) -> None:
        self._client, self._question = client, question
        self._asked, self._comments = asked, comments
        self._reviews: Sequence[Review] = ()
        self.pull: PullRequest | None = None
        if question.commit:
            self._reviews = client.reviews(question.number)
            # Read last, so that no answer is newer than what is known of the branch.
            self.pull = client.pull_request(question.number)

    @property
    def has_moved(self) -> bool:
        pull, question = self.pull, self._question
        asked_about = question.commit, question.base
        return pull is not None and (pull.commit, pull.base) != asked_about

    def tally(self, refused: Collection[str], settled: float) -> Tally:
        """`refused` names those that were told that they do not count, which stays so.

        `settled` is when the last question on this pull request was closed.
        """
        standing: dict[User, Answer] = {}
        refusals = []
        for answer in sorted(self._answers(), key=lambda each: each.at):
            if not (self._follows_question(answer) or self._is_early(answer, settled)):
                continue
            is_told = answer.name in refused
            fault = None if is_told else self._fault(answer)
            if fault:
                refusals.append(Refusal(answer, fault, self._is_trusted(answer.author)))
            earlier = standing.get(answer.author)
            if not (fault or is_told):
                standing[answer.author] = answer
            elif earlier and earlier.approved and not answer.approved:
                # Whatever is wrong with their no, they no longer mean their yes.
                del standing[answer.author]
        answers = standing.values()
        yeses = [e for e in answers if e.approved and not self._is_superseded(e)]
        return Tally(yeses, [each for each in answers if not each.approved], refusals)

    def _is_superseded(self, yes: Answer) -> bool:
        """Dismissing a person's later review does not bring back their earlier yes."""
        return any(
            review.state == "dismissed"
            and review.author == yes.author
            and review.submitted > yes.at
            for review in self._reviews
        )

    def reasons(self, noes: Sequence[Answer]) -> str:
        """Their words, and trusted people's comments on lines since the question."""
        is_named = len(noes) > 1
        parts = [
            f"{each.author.login}: {each.text}" if is_named else each.text
            for each in noes
            if each.text
        ]
        for review in self._reviews:
            if review.submitted > self._asked.created and self._is_trusted(
                review.author
            ):
                parts += self._notes_on_lines(review)
        return "\n\n".join(parts)

    def _notes_on_lines(self, review: Review) -> Iterator[str]:
        for each in self._client.line_comments(self._question.number, review):
            # Gitea files anyone's reply under the review that began the thread.
            if self._is_trusted(each.author) and (
                text := without_hidden_text(each.body)
            ):
                line = f":{each.line}" if each.line else ""
                yield f"{without_invisible(each.path or '')}{line}: {text}"

    def _answers(self) -> Iterator[Answer]:
        for review in self._reviews:
            if review.state in ("approved", "changes_requested"):
                text = without_hidden_text(review.body).strip()
                yield Answer(review, review.state == "approved", review.submitted, text)
        for comment in self._comments:
            command = not is_ours(self._client, comment) and command_in(comment.body)
            if command and command.short_id not in self._question.other_ids:
                approved, short_id, text = command
                yield Answer(comment, approved, comment.created, text, short_id)

    def _follows_question(self, answer: Answer) -> bool:
        if isinstance(answer.source, Comment):
            return answer.source.id > self._asked.id
        # Within the question's own second, nobody has read it.
        return answer.at > self._asked.created

    def _is_early(self, answer: Answer, settled: float) -> bool:
        """Whether its author may take it for an answer to this question."""
        if not self.pull:
            return False
        source = answer.source
        is_of_other_commit = (
            isinstance(source, Review) and source.commit != self._question.commit
        )
        return answer.at > settled and not is_of_other_commit

    def _fault(self, answer: Answer) -> str | None:
        question = self._question
        if fault := self._fault_of_author(answer):
            return fault
        if self._is_edited(answer):
            return "it has been edited. Answer again, in a new comment or review"
        if answer.kind == "comment" and answer.short_id != question.short_id:
            verb = "approve" if answer.approved else "reject"
            return (
                "it does not have that question's id. Write"
                f" `/squadron {verb} {question.short_id}` in a new comment"
            )
        if not self._follows_question(answer):
            return "it came before the question. Answer again"
        if answer.at > question.deadline:
            return "it came after the deadline"
        return self._fault_of_branch(answer) if answer.approved else None

    def _fault_of_author(self, answer: Answer) -> str | None:
        author, question = answer.author, self._question
        if author == self._client.me:
            return "it is from the account that the run itself uses"
        if answer.approved and question.approvers and not self._is_listed(author):
            return f"only these may approve: {', '.join(question.approvers)}"
        if _is_app(author) and not self._is_listed(author):
            return "its author is a bot"
        if not self._is_trusted(author):
            return "its author has no write access"
        if answer.approved and author == question.starter:
            return "its author started the run, and so may not approve"
        return None

    def _fault_of_branch(self, answer: Answer) -> str | None:
        pull, question, source = self.pull, self._question, answer.source
        if not pull:
            return None
        if pull.commit != question.commit:
            return f"the branch has been pushed to, and is now at {pull.commit}"
        if pull.base != question.base:
            return "the pull request now goes into another branch"
        # The branch may have been elsewhere meanwhile, which a review need not show.
        if answer.at <= self._last_rewrite:
            return "the branch was force-pushed or retargeted after it. Answer again"
        if isinstance(source, Review) and source.commit != question.commit:
            return "it is about another commit. Answer again"
        return None

    def _is_edited(self, answer: Answer) -> bool:
        if isinstance(answer.source, Comment):
            return answer.source.is_edited
        return self._review_edits.get(answer.source.id, 0) > answer.at

    def _is_trusted(self, user: User) -> bool:
        if user == self._client.me:
            return False
        if self._is_listed(user):
            return True
        return not _is_app(user) and self._client.may_write(user)

    def _is_listed(self, user: User) -> bool:
        logins = (name.casefold() for name in self._question.approvers)
        is_named = user.id > 0 and user.login.casefold() in logins
        return is_named or user in self._team_members

    @cached_property
    def _team_members(self) -> set[User]:
        teams = (
            name.partition("/") for name in self._question.approvers if "/" in name
        )
        return {
            member
            for organization, _, team in teams
            for member in self._client.team_members(organization, team)
        }

    @cached_property
    def _review_edits(self) -> Mapping[int, float]:
        issue = self._client.issue(self._question.number)
        return self._client.edit_times(issue).reviews

    @cached_property
    def _last_rewrite(self) -> float:
        events = self._client.events(self._question.number)
        times = (e.at for e in events if e.kind in ("force_pushed", "retargeted"))
        return max(times, default=0)
