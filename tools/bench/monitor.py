"""A monitor's answer on a year of daily counts, beside a report on the same days."""

import numpy as np
import orjson

from scoreline.server.routes import Job, answer
from scoreline.settings import Limits
from tools.bench.harness import quartiles, random, ratio, take_turns
from tools.tables import markdown

_DAYS, _RUNS = 365, 15


def run() -> str:
    missed = random.binomial(50, np.where(np.arange(_DAYS) < 300, 0.1, 0.2))
    flagged = random.binomial(500, 0.05, _DAYS)
    rows = {
        "y_true": [1, 1, 0, 0] * _DAYS,
        "y_pred": [1, 0, 1, 0] * _DAYS,
        "count": np.array([50 - missed, missed, flagged, 500 - flagged]).T.ravel().tolist(),
        "time": (np.datetime64("2026-01-01") + np.arange(_DAYS).repeat(4)).astype(str).tolist(),
    }
    body, limits = orjson.dumps(rows), Limits()

    jobs = (Job(name, [], "application/json", False) for name in ("score_binary", "monitor_binary"))
    entrants = [lambda job=job: answer(job, [body], limits) for job in jobs]
    (report, monitor), responses = take_turns(entrants, tuple, _RUNS)
    assert [each.status for each in responses[0]] == [200, 409]
    line = [str(_DAYS), quartiles(report), quartiles(monitor), ratio(monitor, report)]
    return markdown(["Days", "Report by day, ms", "Monitor, ms", "Monitor / report"], [line])
