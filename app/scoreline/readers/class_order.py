"""Columns per class are matched by position, so the same names in two orders are a mistake."""

from collections.abc import Mapping

from scoreline.errors import InputError, Loc, listing, path_of


def require_one_order(classes: Mapping[Loc, list[str]]) -> None:
    first: dict[frozenset[str], Loc] = {}
    for loc, names in classes.items():
        other = first.setdefault(frozenset(names), loc)
        if names != classes[other]:
            message = (
                f"Its columns are {listing(names)}, and `{path_of(other)}` has {listing(classes[other])}. "
                "Classes are matched by position, so put them in one order."
            )
            raise InputError(loc, message, "class_order")
