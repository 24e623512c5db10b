"""What scores add to a tally: one column of them, or a stack of columns on a leading axis."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.tallies.probabilities import ProbabilitySums, calibrate, sum_losses
from scoreline.core.tallies.ranking import Ranking
from scoreline.core.tallies.steps import Steps


def _steps_only() -> NoReturn:
    raise LookupError("These scores are kept as steps only")


@dataclass(frozen=True)
class Scored:
    steps: Steps
    # None unless the scores are probabilities.
    sums: ProbabilitySums | None = None
    # Gives the whole ranking, which may cost a sort. A stack has none.
    rank: Callable[[], Ranking] = _steps_only

    @staticmethod
    def of(ranking: Ranking, edges: Array | None = None) -> "Scored":
        """Given the `edges` of calibration bins, it has the sums over probabilities too."""
        if edges is None or not ranking.scale.holds_probabilities:
            return Scored(ranking, rank=lambda: ranking)
        calibration = calibrate(ranking, edges) if ranking.positives.ndim == 1 else None
        return Scored(ranking, ProbabilitySums(*sum_losses(ranking), calibration), lambda: ranking)

    @cached_property
    def ranking(self) -> Ranking:
        return self.rank()

    @property
    def shape(self) -> Hashable:
        """Columns stack when they agree in this. Padding would make a sum depend on its neighbours."""
        return self.steps.size, self.sums is None

    @staticmethod
    def stack(members: Sequence["Scored"]) -> "Scored":
        sums = [member.sums for member in members if member.sums]
        steps = Steps.stack([member.steps for member in members])
        return Scored(steps, ProbabilitySums.stack(sums) if sums else None)


@dataclass(frozen=True)
class ClassScores:
    """What a matrix of scores adds to a tally."""

    # Each stack of classes, after their indices.
    stacks: list[tuple[Array, Scored]]
    # Every (row, class) cell as one column.
    pooled: Steps
    # Gives one class's whole ranking.
    rank: Callable[[int], Ranking]

    @staticmethod
    def of(columns: Sequence[Scored], pooled: Steps) -> "ClassScores":
        stacks = [
            (indices, Scored.stack([columns[index] for index in indices]))
            for indices in group_equal(column.shape for column in columns)
        ]
        return ClassScores(stacks, pooled, lambda index: columns[index].ranking)

    @cached_property
    def _places(self) -> dict[int, tuple[Scored, int]]:
        return {
            index: (stack, place)
            for indices, stack in self.stacks
            for place, index in enumerate(indices.tolist())
        }

    def column(self, index: int) -> Scored:
        stack, place = self._places[index]
        return Scored(
            stack.steps.member(place), stack.sums and stack.sums.take(place), partial(self.rank, index)
        )


def group_equal(keys: Iterable[Hashable]) -> list[Array]:
    """The indices that hold each key."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return [np.array(indices) for indices in groups.values()]
