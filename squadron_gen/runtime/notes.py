"""What a run keeps in mind for its next steps. A replay rebuilds it from their results."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from squadron_gen.common.editions import EDITION
from squadron_gen.common.values import Json

# In the notes of a result: its commit, merge or change of branch failed, which no
# round may go on from.
UNCOMMITTED = "uncommitted"


@dataclass(frozen=True, kw_only=True)
class Notes:
    pipeline: str = ""
    run_id: str = ""
    started: float = 0
    edition: int = EDITION
    # Arguments that the pipeline does not declare, which reviews still take as inputs.
    undeclared: Mapping[str, Json] = field(default_factory=dict)
    # Marks the run's own references to secrets.
    mask_tag: str = ""
    # The credentials among the run's arguments.
    secret_args: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The step at hand, and the position of the top-level step that holds it.
    step: str = ""
    position: int = 0
    # The loop's round, from 1, and the fan-out's branch.
    iteration: int = 0
    branch: str = ""
    # The subjects that the loop's commits have had, if a resume takes a round again.
    subjects: frozenset[str] = frozenset()
    # The commit at which the work in hand began.
    since: str | None = None
    # The latest phase's prompt, and the latest dispatch's model.
    context: str | None = None
    model: str | None = None
    # What a person last asked for at a checkpoint.
    instructions: str | None = None
    # Summaries that the conversation has yet to be told.
    seeds: tuple[str, ...] = ()

    def after(self, left: Mapping[str, Json]) -> "Notes":
        """These notes, with those that a step left."""
        if not left:
            return self
        texts = {
            key: text for key, text in left.items() if isinstance(text, str | None)
        }
        seeds = left.get("seeds")
        return replace(
            self,
            since=texts.get("since", self.since),
            context=texts.get("context", self.context),
            model=texts.get("model", self.model),
            seeds=(
                tuple(map(str, seeds))
                if isinstance(seeds, list | tuple)
                else self.seeds
            ),
        )
