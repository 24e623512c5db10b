"""A property that is computed once."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar, overload

Owner = TypeVar("Owner")
T = TypeVar("T")


class cached_property(Generic[Owner, T]):  # noqa: N801
    """The standard one, without its lock.

    In Python 3.11 all instances of a class share that lock, so one large request would stall every other.
    """

    def __init__(self, compute: Callable[[Owner], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: Owner, owner: type) -> T: ...

    def __get__(self, instance: Owner | None, owner: type) -> T | Self:
        if instance is None:
            return self
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
