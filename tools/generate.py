"""Writes what comes from the code: the OpenAPI document, the functions' types, and tables in the docs."""

import json
import re
import sys
from pathlib import Path

from scoreline.core.inference.measure import method_of
from scoreline.core.metrics import CATALOG, Metric
from scoreline.server.openapi import build_openapi
from scoreline.settings import MIB, PREFIX, Limits, Settings
from tools.signatures import signatures
from tools.tables import markdown

ROOT = Path(__file__).resolve().parent.parent


def _metric_row(metric: Metric) -> list[str]:
    # The reasons that every metric with the same needs shares are explained once, above the tables.
    reasons = ", ".join(f"`{reason.code}`" for reason in metric.undefined)
    return [
        f"`{metric.name}`",
        f"**{metric.title}.** {metric.description} `{metric.formula}`",
        metric.needs,
        f"{metric.low:g} to {metric.high:g}, {metric.direction}",
        method_of(metric) or "none",
        reasons,
    ]


def metric_tables() -> str:
    by_tasks: dict[tuple[str, ...], list[Metric]] = {}
    for metric in CATALOG.values():
        by_tasks.setdefault(metric.target_types, []).append(metric)
    head = ["Metric", "Meaning", "Needs", "Range, better", "Interval", "Also undefined on"]
    parts = [
        f"## {' and '.join(tasks).capitalize()}\n\n{markdown(head, map(_metric_row, metrics))}"
        for tasks, metrics in by_tasks.items()
    ]
    reasons = {reason.code: reason.meaning for metric in CATALOG.values() for reason in metric.reasons}
    table = markdown(["Code", "Meaning"], ([f"`{code}`", meaning] for code, meaning in reasons.items()))
    return "\n\n".join([*parts, f"## Reasons\n\n{table}"])


def settings_table(names: list[str]) -> str:
    def default(name: str) -> str:
        value = Settings.model_fields[name].default
        if isinstance(value, int):
            return f"{value // MIB} MiB" if "bytes" in name else f"{value:,}" if value > 9999 else str(value)
        return f"`{value}`" if value else "none"

    rows = ([f"`{PREFIX}{n.upper()}`", default(n), Settings.model_fields[n].description or ""] for n in names)
    return markdown(["Variable", "Default", "What it sets"], rows)


def with_block(text: str, name: str, content: str) -> str:
    pattern = re.compile(f"(<!-- generated: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    assert pattern.search(text), f"the block {name} is missing"
    return pattern.sub(lambda match: f"{match[1]}{content}\n{match[2]}", text)


def generated() -> dict[Path, str]:
    metrics, operations = ROOT / "docs/metrics.md", ROOT / "docs/operations.md"
    server = [name for name in Settings.model_fields if name not in Limits.model_fields]
    with_settings = with_block(operations.read_text(), "settings", settings_table(server))
    return {
        ROOT / "openapi/openapi.json": json.dumps(build_openapi(), indent=1) + "\n",
        ROOT / "app/scoreline/library/signatures.pyi": signatures(),
        metrics: with_block(metrics.read_text(), "metrics", metric_tables()),
        operations: with_block(with_settings, "limits", settings_table(list(Limits.model_fields))),
    }


if __name__ == "__main__":
    for path, content in generated().items():
        if "--check" not in sys.argv:
            path.write_text(content)
        elif path.read_text() != content:
            sys.exit(f"{path.relative_to(ROOT)} is stale. Run scripts/generate.")
