"""The parts of an upload. Nothing touches the disk."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import cast

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from scoreline.errors import InputError, quote
from scoreline.server.responses import HttpError

# As Starlette allows: far more than any request needs, and parsed in a few hundredths of a second.
MAX_PARTS = 1000
_BLOCK = 2**18


@dataclass(frozen=True)
class Part:
    name: str
    filename: str | None
    content: bytes


def read_form(body: bytes, content_type: str) -> list[Part]:
    """The parts of a multipart form, in order. Any other body is one part named "file"."""
    if parse_options_header(content_type)[0].lower() != b"multipart/form-data":
        return [Part("file", None, body)]
    parts: list[Part] = []

    def keep(part: Field | File) -> None:
        if len(parts) == MAX_PARTS:
            raise InputError((), f"The form has more than {MAX_PARTS} parts.", "too_many_parts")
        parts.append(_as_part(part))

    # The parser does not mind a form that stops before its last boundary.
    ended = Event()
    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, keep, keep, {"MAX_MEMORY_FILE_SIZE": math.inf})
        parser.on_end = ended.set
        for start in range(0, len(body), _BLOCK):
            parser.write(body[start : start + _BLOCK])
    except FormParserError:
        ended.clear()
    if not ended.is_set() or not parts:
        message = "The form is cut short or malformed. With curl, send it as -F file=@predictions.csv."
        raise InputError((), message, "multipart_invalid")
    return parts


def _as_part(part: Field | File) -> Part:
    name = (part.field_name or b"").decode(errors="replace")
    if isinstance(part, Field):
        return Part(name, None, part.value or b"")
    with part.file_object as file:
        # Unlike reading, this makes no copy.
        content = cast(io.BytesIO, file).getvalue()
    return Part(name, (part.file_name or b"").decode(errors="replace") or None, content)


def parts_by_name(
    parts: list[Part], repeatable: Sequence[str] = (), single: Sequence[str] = ()
) -> dict[str, list[Part]]:
    found: dict[str, list[Part]] = {}
    for part in parts:
        if part.name not in repeatable and (part.name not in single or part.name in found):
            names = ", ".join(f"`{name}`" for name in (*repeatable, *single))
            message = f"The form takes {names}, and also has {quote(part.name)}. Options go in the query."
            raise HttpError(("body", part.name), message, "unknown_field")
        found.setdefault(part.name, []).append(part)
    return found
