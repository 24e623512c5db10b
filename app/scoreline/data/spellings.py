"""Finds the different spellings of one label, such as "Cat", "cat" and "cat.", and merges them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from scoreline.core.arrays import cached_property
from scoreline.data.columns import (
    TRUTH,
    Columns,
    LabelLists,
    Labels,
    join_labels,
    label_columns,
    names_in,
    rows_by_name,
)
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.columns import label_from_text
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import Truth

PLAIN_BINARY = {"0", "1", "-1"}

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,2})?")
# As numbers 3.1 and 3.10 are equal, and as versions they are not. No version has a part such as 00 or 050.
_VERSION = re.compile(r"([0-9]+)\.([1-9][0-9]*)")
# A zero-width space, a byte-order mark and a soft hyphen show as nothing.
_UNSEEN = str.maketrans({"\u200b": None, "\ufeff": None, "\xad": None, "\N{MINUS SIGN}": "-"})
_QUOTES = "''", '""', "``", "\u201c\u201d", "\u2018\u2019", "\xab\xbb", "\u300c\u300d"
_ENCLOSING = "()", "[]", "{}", "<>", *_QUOTES
# Each pattern matches something that was written around a label, and captures the label.
_WRAPPED = re.compile(
    "|".join(
        [
            # Python prints tensor(1), array([1], dtype=int32), np.str_('oak'), ('oak',) and b'oak'.
            r"(?:(?:tf\.)?tensor|array|np\.\w++)\(([^(),]++)(?:, shape=\(\))?(?:, \w++=[^()]*+)?\)",
            r"\(([^(),]++),\)",
            r"b'([^']++)'",
            # A comma between brackets makes a list or a range, in which the brackets have a meaning.
            *(
                rf"\{left}([^\{left}\{right}{',' if left in '([{' else ''}]++)\{right}"
                for left, right in map(tuple, _ENCLOSING)
            ),
            r"(.*[^.])[.\u3002]",
        ]
    )
)
_EXAMPLES = 10


def normal_form(name: str) -> str:
    """Returns the same text for all spellings of a label.

    Spellings differ in case, padding, Unicode form or width, the way a number is written, the way Python
    prints a value, a final full stop, or enclosing brackets or quotes.
    """
    if name.isascii() and name.isdigit() and (name == "0" or name[0] != "0"):
        return name
    if not _NUMBER.fullmatch(text := _bare(name)):
        return label_from_text(text)
    digits = f"{Decimal(text):f}"
    return label_from_text(digits.rstrip("0").removesuffix(".") if "." in digits else digits)


def _bare(name: str) -> str:
    """The name in lower case, and without all that was written around it."""
    if name.isascii() and name.isalnum():
        return name.lower()
    if not name.isascii():
        name = unicodedata.normalize(
            "NFKC", unicodedata.normalize("NFKD", name.translate(_UNSEEN)).casefold()
        )
    # Fixed-width exports pad with NUL.
    text = " ".join(name.lower().replace("\0", " ").split())
    while (wrapped := _WRAPPED.fullmatch(text)) and (inside := wrapped[wrapped.lastindex or 0].strip()):
        text = inside
    return text


def _may_be_versions(spellings: Iterable[str], values: Iterable[str | None]) -> bool:
    """Whether these spellings of one number differ as versions, like 3.1 and 3.10, and seem to be versions.

    They seem so if the version just before or after the later one, here 3.9 or 3.11, is among the values.
    """
    versions = {(found[1], int(found[2])) for name in spellings if (found := _VERSION.fullmatch(_bare(name)))}
    if len(versions) < 2:
        return False
    major, minor = max(versions)
    return any(name and _bare(name) in (f"{major}.{minor - 1}", f"{major}.{minor + 1}") for name in values)


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Returns each set of two or more names that have one normal form."""
    spellings: dict[str, list[str]] = {}
    for name in set(names):
        spellings.setdefault(normal_form(name), []).append(name)
    return sorted(sorted(each) for each in spellings.values() if len(each) > 1)


def spelt_as_in(name: str, labels: Collection[str | None]) -> str | None:
    """Returns the label that this name spells, or None if there is none or more than one."""
    if name in labels:
        return name
    form = normal_form(name)
    found = [label for label in labels if label is not None and normal_form(label) == form]
    return found[0] if len(found) == 1 and not _may_be_versions([name, *found], labels) else None


def spelling_advice(name: str, labels: Collection[str | None]) -> str:
    """Returns a further sentence, or nothing, for an error about a name that is not among the labels."""
    label = spelt_as_in(name, labels)
    return "" if label is None else f" To read it as {quote(label)}, set `normalize_labels`."


@dataclass(frozen=True)
class Spellings:
    """How some rows spell their labels, or the values of one group, and so which spellings stay.

    These add up, so that the pieces of a batch end with the spellings that all of its rows would get.
    """

    # The rows that have each name.
    rows: Counter[str]
    # The request's `normalize_labels`.
    normalize: bool | None
    # The labels that the caller named, and those of a truth in which `a` and `A` might be two classes.
    listed: frozenset[str] = frozenset()
    true_classes: frozenset[str] = frozenset()
    # A truth with two spellings is refused. The truths of separate summaries may differ in spelling.
    one_truth: bool = True

    def __add__(self, other: "Spellings") -> "Spellings":
        listed, true_classes = self.listed | other.listed, self.true_classes | other.true_classes
        return Spellings(self.rows + other.rows, self.normalize, listed, true_classes, self.one_truth)

    @cached_property
    def alike(self) -> list[list[str]]:
        return lookalikes([*self.rows, *self.listed])

    @cached_property
    def renames(self) -> dict[str, str]:
        """Maps each spelling that is merged away to the one that stays."""
        renames: dict[str, str] = {}
        for names in self.alike if self.normalize is not False else ():
            named = [name for name in names if name in self.listed]
            if len(named) > 1 and self.normalize:
                message = f"{listing(named)} are one label under `normalize_labels`. List it once."
                raise InputError(("labels",), message, "duplicate")
            if len(named) > 1:
                # The caller has said that these are different classes.
                continue
            both = [name for name in names if name in self.true_classes]
            # An accent may be one character or two. Unicode defines both as the same text.
            differ = len({unicodedata.normalize("NFC", name) for name in both}) > 1
            if differ and self.one_truth and self.normalize is None:
                message = (
                    f"The actual labels {listing(both)} may be one class or several. If they are one, set "
                    "`normalize_labels`. If they are not, list every class in `labels`."
                )
                raise InputError(("y_true",), message, "ambiguous_labels")
            if self.normalize is None and _may_be_versions(names, [*self.rows, *self.listed]):
                message = (
                    f"{listing(names)} are equal as numbers, but differ as versions. Set `normalize_labels` "
                    "to false to keep them apart, or to true to read them as one."
                )
                raise InputError(("normalize_labels",), message, "ambiguous_labels")
            kept = min(names, key=self._preference)
            renames |= {name: kept for name in names if name != kept}
        return renames

    def _preference(self, name: str) -> tuple[object, ...]:
        plain_number = _NUMBER.fullmatch(name) and normal_form(name) == name
        wrapped = bool(_WRAPPED.fullmatch(name.lower()))
        untrue = name not in self.true_classes
        return name not in self.listed, not plain_number, wrapped, untrue, -self.rows[name], len(name), name


def about_spellings(found: Mapping[Loc, Spellings]) -> list[Notice]:
    """Lists the spellings that were merged or, where the request forbade that, those that were not."""
    warnings: list[Notice] = []
    for loc, spellings in sorted(found.items(), key=lambda each: (each[0] != ("y_true",), each[0])):
        subject = "labels" if loc == ("y_true",) else f"values of {quote(loc[-1])}"
        if spellings.normalize is False:
            code, sets = "lookalike_labels", [listing(names, 4) for names in spellings.alike]
            message = (
                f"These {subject} look alike, but count as different because `normalize_labels` is false"
            )
        else:
            merged: dict[str, list[str]] = {}
            for name, kept in spellings.renames.items():
                merged.setdefault(kept, []).append(name)
            code, sets = (
                "labels_merged",
                [f"{listing(names, 4)} as {quote(kept)}" for kept, names in merged.items()],
            )
            message = f"Some {subject} have several spellings, which were read as one"
        if sets:
            more = f"; and {len(sets) - _EXAMPLES:,} more" if len(sets) > _EXAMPLES else ""
            warnings.append({"code": code, "message": f"{message}: {'; '.join(sets[:_EXAMPLES])}{more}."})
    return warnings


def merge_spellings(
    columns: Columns, request: Truth, listed: set[str], classes: set[str], partial: bool
) -> dict[Loc, Spellings]:
    """Gives each label and each value of a group one spelling, in place, and returns the spellings found.

    `classes` are the true labels among which two spellings might be two classes.
    A `partial` batch returns them even if it has no two alike, because another piece may have the other.
    """
    found: dict[Loc, Spellings] = {}

    def merge(place: Loc, named: dict[Loc, Labels | LabelLists], listed: set[str], classes: set[str]) -> None:
        names = listed.union(*map(names_in, named.values()))
        plain = names <= PLAIN_BINARY
        if partial or (not plain and lookalikes(names)):
            # A plain number is preferred to any other spelling, so its rows need no counting.
            rows = Counter(names) if plain else rows_by_name(named.values(), columns.numbers("count"))
            found[place] = Spellings(rows, request.normalize_labels, frozenset(listed), frozenset(classes))
            for loc, column in named.items() if (renames := found[place].renames) else ():
                respelt = [None if name is None else renames.get(name, name) for name in column.names]
                columns[loc] = join_labels([replace(column, names=respelt)])

    merge(TRUTH, label_columns(columns), listed, classes)
    for loc, column in list(columns.items()):
        if loc[0] in ("groups", "strata") and isinstance(column, Labels):
            merge(loc, {loc: column}, set(), set())
    return found
