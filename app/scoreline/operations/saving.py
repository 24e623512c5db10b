"""Writing answers to files, each whole or not at all."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from scoreline.operations.operation import JSON
from scoreline.readers.inputs import InputFiles
from scoreline.render import FORMATS

_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")


def format_of(path: Path) -> str | None:
    ending = path.suffix.lower()
    if ending == f".{JSON}":
        return JSON
    return next((name for name, each in FORMATS.items() if ending in each.endings), None)


def save_all(contents: Mapping[Path, bytes], inputs: InputFiles) -> None:
    """Writes each file beside its place first, and replaces none until all have been written."""
    inputs.check_outputs(contents)
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            try:
                if _STREAM.fullmatch(str(path)) or (path.exists() and not path.is_file()):
                    # A device or a pipe cannot be replaced, and a log that a stream leads to must not be.
                    with path.open("ab") as stream:
                        stream.write(content)
                    continue
                target = Path(os.path.realpath(path))
                draft = drafts[target] = target.with_name(f".scoreline-{os.urandom(4).hex()}.tmp")
                draft.write_bytes(content)
                if target.exists():
                    shutil.copymode(target, draft)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
