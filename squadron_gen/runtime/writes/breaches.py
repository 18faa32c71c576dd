"""The failure of a step that changed what it may not."""

from squadron_gen.runtime.result import Result


class OutOfBounds(Exception):
    """`result` is the step's, whatever else its agent came to."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result
