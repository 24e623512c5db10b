"""What scores add to a tally: one column of them, or a stack of columns on a leading axis."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.parallel import side_by_side
from scoreline.core.tallies.few_probabilities import FEW_SCORES, sum_few
from scoreline.core.tallies.probabilities import ProbabilitySums, calibrate, sum_losses
from scoreline.core.tallies.ranking import Ranking
from scoreline.core.tallies.steps import Steps


def _steps_only() -> NoReturn:
    raise LookupError("These scores are kept as steps only")


@dataclass(frozen=True)
class Scored:
    steps: Steps
    summed: ProbabilitySums | None = None
    # Gives the whole ranking, which may cost a sort. A stack has none.
    rank: Callable[[], Ranking] = _steps_only
    # A few probabilities put off their sums, since a stack of them is summed in the time of one. These
    # are the edges to bin them by.
    put_off: Array | None = None

    @staticmethod
    def of(ranking: Ranking, edges: Array | None = None) -> "Scored":
        """Given the `edges` of calibration bins, it has the sums over probabilities too."""
        if edges is None or not ranking.scale.holds_probabilities:
            return Scored(ranking, rank=lambda: ranking)
        if ranking.positives.ndim > 1:
            return Scored(ranking, ProbabilitySums(*sum_losses(ranking)), lambda: ranking)
        scores = len(ranking.positives) + len(ranking.negatives)
        if scores <= FEW_SCORES:
            return Scored(ranking, rank=lambda: ranking, put_off=edges)
        # The ranking keeps its AUC, and the steps behind it, for the metrics that follow.
        _, sums = side_by_side(
            lambda: ranking.auc,
            lambda: ProbabilitySums(*sum_losses(ranking), calibrate(ranking, edges)),
            scores,
        )
        return Scored(ranking, sums, lambda: ranking)

    @property
    def has_sums(self) -> bool:
        return self.summed is not None or self.put_off is not None

    @cached_property
    def sums(self) -> ProbabilitySums | None:
        """None unless the scores are probabilities."""
        return self.summed if self.put_off is None else sum_few([self.ranking], self.put_off).take(0)

    @cached_property
    def ranking(self) -> Ranking:
        return self.rank()

    @property
    def shape(self) -> Hashable:
        """Columns stack when they agree in this. Padding would make a sum depend on its neighbours."""
        return self.steps.size, self.summed is None, self.put_off is None

    @staticmethod
    def stack(members: Sequence["Scored"]) -> "Scored":
        steps = Steps.stack([member.steps for member in members])
        if (edges := members[0].put_off) is not None:
            return Scored(steps, sum_few([member.ranking for member in members], edges))
        sums = [member.summed for member in members if member.summed]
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
