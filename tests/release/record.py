"""Asks whichever `app` is importable, through the released entry points alone.

To record, run `python -m tests.release.record` with this folder copied into a checkout of the release.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from app.settings import Settings
from tests.helpers import ROOT, client
from tests.release import cases

COMMAND = [sys.executable, "-m", "app"]
RECORDING = Path(__file__).with_name("recording.json.gz")


def answer_to(path, body):
    content = json.dumps(body) if isinstance(body, dict) else body
    response = client().request("GET" if body is None else "POST", path, content=content)
    media_type = response.headers["content-type"].partition(";")[0]
    answer = response.json() if media_type == "application/json" else None
    return {"status": response.status_code, "media_type": media_type, "answer": answer}


def outcome_of(command):
    files = cases.command_files()
    piped = files.pop("-")
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        done = subprocess.run([*COMMAND, *command.split()], input=piped, cwd=folder, capture_output=True)
        written = sorted(path.name for path in Path(folder).iterdir() if path.name not in files)
    return {"exit_code": done.returncode, "written": written, "answer": json.loads(done.stdout or "null")}


def flags_of(command):
    usage = subprocess.check_output([*COMMAND, *command.split(), "--help"], text=True)
    return dict.fromkeys(re.findall(r"(?:^  |, )(--?[a-z][a-z-]*)", usage, re.MULTILINE), True)


def settings():
    return {name: field.default for name, field in Settings.model_fields.items()}


if __name__ == "__main__":
    recording = {
        "numpy": np.__version__,
        "requests": {name: answer_to(*request) for name, request in cases.requests(ROOT).items()},
        "commands": {command: outcome_of(command) for command in cases.COMMANDS},
        "flags": {command: flags_of(command) for command in ("", "serve", "score")},
        "settings": settings(),
        "openapi": client().get("/openapi.json").json(),
    }
    RECORDING.write_bytes(gzip.compress(json.dumps(recording).encode(), mtime=0))
    print(f"Recorded {len(recording['requests'])} requests.", file=sys.stderr)
