"""The formats for programs that want a flat table: CSV, and Prometheus gauges."""

import csv
import io
import math
import re
from collections.abc import Iterator
from typing import Any

from scoreline.render.document import Records
from scoreline.render.formats import Format

# A spreadsheet runs a cell that starts with one of these signs, unless the cell is a plain number.
_FORMULA = re.compile(r"(?![+-]?[0-9]+(?:\.[0-9]+)?\Z)\s*[=+@\uff1d\uff0b\uff0d\uff20-]|[\t\r]")


def _csv(records: Records) -> bytes:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows([*map(as_text, row)] for row in (records.head, *records.rows))
    return text.getvalue().encode(errors="backslashreplace")


def _prometheus(records: Records) -> bytes:
    """Each column of numbers is a gauge, and the other columns are its labels."""
    from prometheus_client import generate_latest
    from prometheus_client.core import GaugeMetricFamily

    records = records.present or records

    class Gauges:
        def collect(self) -> Iterator[GaugeMetricFamily]:
            for column, about in records.gauges.items():
                gauge = GaugeMetricFamily(f"{records.prefix}_{column}", about)
                for row in records.dictionaries():
                    gauge.add_sample(
                        gauge.name, labels_of(row), math.nan if row[column] is None else row[column]
                    )
                yield gauge

    def labels_of(row: dict[str, Any]) -> dict[str, str]:
        labels = {name: str(cell) for name, cell in row.items() if name not in records.gauges and cell}
        # Prometheus takes an empty label for an absent one, so the slice of missing values needs its own.
        return labels | ({"missing": "true"} if row.get("by") and row["value"] is None else {})

    return generate_latest(Gauges())


CSV = Format("csv", "text/csv", (".csv",), _csv, reads="records")
PROMETHEUS = Format(
    "prometheus", "text/plain; version=0.0.4; charset=utf-8", (".prom",), _prometheus, reads="gauges"
)
