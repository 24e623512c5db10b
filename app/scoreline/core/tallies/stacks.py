"""Many binary tallies as a few, with the slice or class on a leading axis, so that one call measures many."""

from collections.abc import Iterator, Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.base import WeightedTallies, weighted_tallies
from scoreline.core.tallies.binary import BinaryTally
from scoreline.core.tallies.classes import ClassesTally
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.scored import Scored, group_equal

# The indices of the members, and their tallies.
Stack = tuple[Array, WeightedTallies[BinaryTally]]


def stacks(slices: Sequence[WeightedTallies[BinaryTally]]) -> Iterator[Stack]:
    """The slices share their options, and either all have weights or none."""
    for indices in group_equal(each.tally.scored and each.tally.scored.shape for each in slices):
        checkpoint()
        layers = zip(*(slices[index].layers for index in indices.tolist()), strict=True)
        yield indices, weighted_tallies([_stack(layer) for layer in layers])


def class_stacks(tallies: WeightedTallies[ClassesTally]) -> Iterator[Stack]:
    for layers in zip(*(layer.stacks for layer in tallies.layers), strict=True):
        checkpoint()
        yield layers[0][0], weighted_tallies([stack for _, stack in layers])


def _stack(members: Sequence[BinaryTally]) -> BinaryTally:
    tn, fp, fn, tp = np.array([member.cells.in_order for member in members]).T.copy()
    scored = [member.scored for member in members if member.scored]
    return BinaryTally(
        members[0].options, Confusion(tp, fp, fn, tn), Scored.stack(scored) if scored else None
    )
