"""For a method whose views are made on the CPU, which a card should not have to wait for."""

from collections.abc import Iterator

from sdgbench.orchestrator.methods.base import Batch, Method


class WorksAhead(Method):
    """The loop does this for shipped methods only, since a user's subclass may change the batch in any way."""

    def prepared(self, steps: Iterator[list[Batch]], cores: int) -> Iterator[list[Batch]]:
        """The parts of each step's batch, with work begun on them. It must not depend on the model."""
        raise NotImplementedError
