"""The order of periods."""

from datetime import datetime


def in_time_order(names: list[str]) -> list[str]:
    """Dates sort as text. Hours do not: 02:00+02:00 comes before 02:00+01:00."""
    try:
        return sorted(sorted(names), key=datetime.fromisoformat)
    except (ValueError, TypeError):
        return sorted(names)
