"""Logs as one JSON object per line."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # The type and the frames only: an exception's text may quote the request.
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["traceback"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        return orjson.dumps(line).decode()


def log_config(level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "scoreline": {"level": level.upper()},
            "uvicorn.error": {"level": "ERROR" if level == "error" else "INFO"},
            # These quote the bytes they stumble on.
            "python_multipart": {"level": "CRITICAL"},
            "matplotlib": {"level": "CRITICAL"},
        },
    }
