"""Finds the different spellings of one label, such as "Cat", "cat" and "cat.", and merges them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal

from scoreline.errors import InputError, listing, quote
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.reports import Notice

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,2})?")
# A zero-width space, a byte-order mark and a soft hyphen show as nothing.
_UNSEEN = str.maketrans({"\u200b": None, "\ufeff": None, "\xad": None, "\N{MINUS SIGN}": "-"})
_ENCLOSING = ("()", "[]", "{}", "''", '""', "``", "\u201c\u201d", "\u2018\u2019", "\xab\xbb", "\u300c\u300d")
# Each pattern matches something that was written around a label, and captures the label.
_WRAPPED = re.compile(
    "|".join(
        [
            # Python prints tensor(1), array([1], dtype=int32), np.str_('oak') and b'oak'.
            r"(?:tensor|array|np\.\w++)\(([^(),]++)(?:, \w++=[^()]*+)?\)",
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
    if not name.isascii():
        name = unicodedata.normalize(
            "NFKC", unicodedata.normalize("NFKD", name.translate(_UNSEEN)).casefold()
        )
    # Fixed-width exports pad with NUL.
    text = " ".join(name.lower().replace("\0", " ").split())
    while (wrapped := _WRAPPED.fullmatch(text)) and (inside := wrapped[wrapped.lastindex or 0].strip()):
        text = inside
    if not _NUMBER.fullmatch(text):
        return label_from_text(text)
    digits = f"{Decimal(text):f}"
    return label_from_text(digits.rstrip("0").removesuffix(".") if "." in digits else digits)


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
    return found[0] if len(found) == 1 else None


def spelling_advice(name: str, labels: Collection[str | None]) -> str:
    """Returns a further sentence, or nothing, for an error about a name that is not among the labels."""
    label = spelt_as_in(name, labels)
    return "" if label is None else f" To read it as {quote(label)}, set `normalize_labels`."


def choose_spellings(
    alike: Iterable[Sequence[str]],
    rows: Mapping[str, float],
    normalize: bool | None,
    listed: Collection[str] = (),
    true_classes: Collection[str] = (),
) -> dict[str, str]:
    """Maps each spelling that is merged away to the one that stays.

    `alike` comes from `lookalikes`, and `rows` counts the rows of each name. `normalize` is the request's
    `normalize_labels`. `listed` are the labels that the caller named, and `true_classes` those of a truth
    in which `a` and `A` might be two classes. Unless `normalize` says which they are, that is refused.
    """

    def preference(name: str) -> tuple[object, ...]:
        plain_number = _NUMBER.fullmatch(name) and normal_form(name) == name
        wrapped = bool(_WRAPPED.fullmatch(name.lower()))
        common = -rows.get(name, 0)
        return (
            name not in listed,
            not plain_number,
            wrapped,
            name not in true_classes,
            common,
            len(name),
            name,
        )

    renames: dict[str, str] = {}
    for names in alike if normalize is not False else ():
        named = [name for name in names if name in listed]
        if len(named) > 1 and normalize:
            message = f"{listing(named)} are one label under `normalize_labels`. List it once."
            raise InputError(("labels",), message, "duplicate")
        if len(named) > 1:
            # The caller has said that these are different classes.
            continue
        if normalize is None and len(both := [name for name in names if name in true_classes]) > 1:
            message = (
                f"The actual labels {listing(both)} may be one class or several. If they are one, set "
                "`normalize_labels`. If they are not, list every class in `labels`."
            )
            raise InputError(("y_true",), message, "ambiguous_labels")
        kept = min(names, key=preference)
        renames |= {name: kept for name in names if name != kept}
    return renames


def about_spellings(
    subject: str, alike: Sequence[Sequence[str]], renames: Mapping[str, str], normalize: bool | None
) -> list[Notice]:
    """Lists the spellings that were merged or, where the request forbade that, those that were not."""
    if normalize is False:
        code, found = "lookalike_labels", [listing(names, 4) for names in alike]
        message = f"These {subject} look alike, but count as different because `normalize_labels` is false"
    else:
        merged: dict[str, list[str]] = {}
        for name, kept in renames.items():
            merged.setdefault(kept, []).append(name)
        code, found = (
            "labels_merged",
            [f"{listing(names, 4)} as {quote(kept)}" for kept, names in merged.items()],
        )
        message = f"Some {subject} have several spellings, which were read as one"
    more = f"; and {len(found) - _EXAMPLES:,} more" if len(found) > _EXAMPLES else ""
    return [{"code": code, "message": f"{message}: {'; '.join(found[:_EXAMPLES])}{more}."}] if found else []
