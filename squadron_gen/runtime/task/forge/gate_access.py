"""What a gate on a pull request does on the forge and in git, outside any task."""

from dataclasses import dataclass

from squadron_gen.lifecycle import git
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import ForgeAction
from squadron_gen.runtime.task.forge.pushing import Remote
from squadron_gen.runtime.task.forge.token import git_sign_in, withhold_token
from squadron_gen.runtime.values.gate import GatedPullRequest


@dataclass(frozen=True, kw_only=True)
class GateAccess(ForgeAction):
    # The run waits for a longer rate limit, since it can give up its worker.
    timeout: float = 10

    def take_up_commits(
        self, context: TaskContext, pull: GatedPullRequest
    ) -> str | None:
        """Move the checkout to what others have pushed, and return that commit.

        Nothing is done unless it stands just as the run pushed it.
        """
        forge = self.forge(context)
        withhold_token(forge, context)
        workspace = git.at_root(self.workspace(context))
        sign_in = git_sign_in(forge, self.token(context), workspace.env)
        signed_in = git.without_hooks(workspace.with_env(**sign_in))
        remote = Remote(self.location(context).git_url, signed_in)
        with git.locked(workspace):
            if (git.branch(workspace), git.head(workspace)) != (
                pull.branch,
                pull.commit,
            ):
                return None
            (head,) = remote.fetch(pull.branch)
            if not head or head == pull.commit:
                return None
            git.uninterrupted(workspace, "reset", "--quiet", "--keep", head)
        return head
