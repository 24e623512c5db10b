"""Writing answers to files, each whole or not at all."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from scoreline.operations.operation import JSON
from scoreline.render import FORMATS


def format_of(path: Path) -> str | None:
    ending = path.suffix.lower()
    if ending == f".{JSON}":
        return JSON
    return next((name for name, each in FORMATS.items() if ending in each.endings), None)


def save_all(contents: Mapping[Path, bytes]) -> None:
    """Each is written beside its place first, and no file is replaced until all have been."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            try:
                if path.exists() and not path.is_file():
                    # A device or a pipe cannot be replaced.
                    path.write_bytes(content)
                    continue
                target = path.resolve()
                draft = drafts.setdefault(target, target.with_name(f".scoreline-{secrets.token_hex(4)}.tmp"))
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
