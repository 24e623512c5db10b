"""What the tallies of all tasks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.rows import Rows

Needs = Literal["matrix", "ranking", "probabilities"]


@dataclass(frozen=True)
class MetricOptions:
    """The caller's parameters of metrics."""

    beta: float = 1.0
    cost_fp: float = 1.0
    cost_fn: float = 1.0
    max_fpr: float = 0.1
    top_k: int = 2
    edges: Array = field(default_factory=lambda: np.arange(11) / 10)
    ordinal: bool = False


class _HasTotal(Protocol):
    @property
    def total(self) -> Array: ...


T = TypeVar("T", bound=_HasTotal)
T_co = TypeVar("T_co", bound=_HasTotal, covariant=True)
T_part = TypeVar("T_part")


class _HasClasses(_HasTotal, Protocol[T_co]):
    def of_class(self, index: int) -> T_co: ...


@dataclass(frozen=True)
class WeightedTallies(Generic[T_co]):
    """A batch tallied three ways: by weight, by squared weight and by rows. Intervals need all three.

    Without weights they are one object.
    """

    tally: T_co
    squares: T_co
    rows: T_co

    @property
    def weighted(self) -> bool:
        return self.rows is not self.tally

    @property
    def layers(self) -> Sequence[T_co]:
        """The tallies that are distinct."""
        return (self.tally, self.squares, self.rows) if self.weighted else (self.tally,)

    @property
    def n(self) -> int:
        return int(self.rows.total)

    @cached_property
    def uneven(self) -> Array:
        """Whether the weights differ, for each member of a stack."""
        if not self.weighted:
            return np.zeros(np.shape(self.rows.total), np.bool_)
        # Kish's effective size reaches the row count only when all weights are equal.
        return np.asarray(self.tally.total**2 < self.squares.total * self.rows.total * (1 - 1e-9))

    @property
    def weights_differ(self) -> bool:
        return self.weighted and bool(self.uneven)

    def map(self, change: Callable[[T_co], T]) -> "WeightedTallies[T]":
        return weighted_tallies([change(layer) for layer in self.layers])

    def of_class(self: "WeightedTallies[_HasClasses[T]]", index: int) -> "WeightedTallies[T]":
        return self.map(lambda layer: layer.of_class(index))


def weighted_tallies(layers: Sequence[T]) -> WeightedTallies[T]:
    """From the tallies by weight, squared weight and rows, or from the only one."""
    return WeightedTallies(*layers) if len(layers) == 3 else WeightedTallies(layers[0], layers[0], layers[0])


class BaseTallier(Generic[T_co]):
    """Rows to tallies. A tallier sorts once, then tallies its rows under any weights."""

    def __init__(self, rows: Rows, options: MetricOptions) -> None:
        self.rows, self.options = rows, options

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> T_co:
        """Builds only what `needs` asks for. Weights of None, one per row, are for rows without counts."""
        raise NotImplementedError

    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        """Whether the order of these rows, if they have no weights, can change no bit of any result."""
        return False

    @cached_property
    def tallies(self) -> WeightedTallies[T_co]:
        return self._in_layers(self.tally)

    def _in_layers(self, tally: Callable[[Array | None], T]) -> WeightedTallies[T]:
        return weighted_tallies([tally(weights) for weights in self.rows.layers])

    def _edges_for(self, needs: Needs) -> Array | None:
        return self.options.edges if needs == "probabilities" else None


def given(part: T_part | None, what: str) -> T_part:
    """A part of a tally that its `has` promised."""
    if part is None:
        raise LookupError(f"This tally has no {what}")
    return part
