"""The former path of these names, until their importers have moved."""

from scoreline.core.accumulators.binary import Stack as Stack
from scoreline.core.accumulators.binary import stacks as stacks
from scoreline.core.accumulators.classes import class_stacks as class_stacks
