"""An offline run that is resumed many times."""

from squadron_gen.runs.planner import local_planner
from tests.support.offline import OfflineRun, Said


class CompiledOnce(OfflineRun):
    """The pipeline is never edited here, and compiling is most of a pass."""

    call = None

    def planner(self, accept_changes=False):
        self.call = self.call or super().planner().call
        return local_planner(self.id, self.call, Said())
