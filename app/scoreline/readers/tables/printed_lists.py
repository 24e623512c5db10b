"""A list as a program prints it into a cell: JSON, Python, NumPy, PyTorch, R, Spark or SQL."""

import ast
import json
import re
from typing import Any

from scoreline.errors import InputError

# For Python's and for Arrow's regular expressions.
LIST_START = r"^\s*(?:array|tensor|c|set)?[\[({]"
_LIST = re.compile(
    r"(?:array|tensor)\(\[(?P<wrapped>[^\[\]]*+)\](?:,[^\[\]]*)?\)"
    r"|\[(?P<square>.*)\]|(?:c|set)?\((?P<round>.*)\)|\{(?P<curly>.*)\}",
    re.DOTALL,
)
# A model that is called row by row gives a batch of one row, or a tensor of one number.
_BATCH_OF_ONE = re.compile(r"\A((?:array\(|tensor\()?)\[(\[[^\[\]]*+\])\]")
_LONE_NUMBER = re.compile(r"\A(array\(|tensor\()([^\[\](),]++)")
_SPARSE = re.compile(r"\(([0-9]{1,9}), ?(\[[^\]]*+\]), ?(\[[^\]]*+\])\)")
_QUOTED = r"""'(?:[^'\\\n]|\\[\\'ntrxuU])*+'|"(?:[^"\\\n]|\\[\\"ntrxuU])*+\""""
_NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+|inf|nan|NaN)"
_WORDS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}
_WORDS |= dict.fromkeys(("None", "NULL", "null", "<NA>"))  # type: ignore[arg-type]
# NumPy 2 prints each element of a Python list with its type, as in np.float32(0.7).
_ELEMENT = re.compile(
    rf"\s*+(?:np\.(?:\w++(\()|(?=True_|False_)))?(?:(?P<quoted>{_QUOTED})|(?P<number>{_NUMBER})"
    rf"|(?P<word>{'|'.join(_WORDS)})_?)(?(1)\))(?:\s*+,\s*+|\s++|$)"
)
# What pandas writes for a list of labels, which needs no reading element by element.
_PLAIN_NAMES = re.compile(r"\['[^'\\\n]*+'(?:(?:, ?| )'[^'\\\n]*+')*+\]")
# SQL leaves names unquoted.
_BARE_NAME = re.compile(r"""[^\[\](){}'",\n]++""")


def parse_list(text: str) -> Any:
    """The list, or a Spark vector as JSON has it. Other text is returned as it is."""
    text = text.strip()
    if _PLAIN_NAMES.fullmatch(text):
        return text.split("'")[1::2]
    if "[[" in text:
        text = _BATCH_OF_ONE.sub(r"\1\2", text)
    try:
        return json.loads(text) if text != "{}" else []
    except (ValueError, RecursionError):
        pass
    if sparse := _SPARSE.fullmatch(text):
        return {"size": int(sparse[1]), "indices": parse_list(sparse[2]), "values": parse_list(sparse[3])}
    if not (found := _LIST.fullmatch(_LONE_NUMBER.sub(r"\1[\2]", text))):
        return text
    inside = found[found.lastgroup or 0].strip()
    if (elements := _elements(inside)) is not None:
        return elements
    if "..." in inside.replace(",", " ").split():
        raise InputError(
            (), "this list was cut short when it was printed. Save it whole, as JSON or Parquet."
        )
    names = [name.strip() for name in inside.split(",")]
    return names if all(map(_BARE_NAME.fullmatch, names)) else text


def _elements(text: str) -> list[Any] | None:
    elements, at = [], 0
    while at < len(text):
        if not (found := _ELEMENT.match(text, at)):
            return None
        try:
            elements.append(_value(found))
        except (ValueError, SyntaxError):
            return None
        at = found.end()
    return elements


def _value(found: re.Match[str]) -> object:
    if quoted := found["quoted"]:
        return ast.literal_eval(quoted) if "\\" in quoted else quoted[1:-1]
    if number := found["number"]:
        return int(number) if number.lstrip("+-").isdecimal() else float(number)
    return _WORDS[found["word"]]
