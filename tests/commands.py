"""The command, run in this process: a new one would spend a second on imports."""

import contextlib
import io
import json
from dataclasses import dataclass
from unittest import mock

from scoreline import cli


@dataclass
class Done:
    code: int
    out: bytes
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def command(*arguments, piped=b""):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped)))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), mock.patch("sys.stdin", stdin):
        try:
            code = cli.run([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    out.flush()
    return Done(code, out.buffer.getvalue(), err.getvalue())
