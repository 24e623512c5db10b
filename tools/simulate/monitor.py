"""How often the monitor raises a false alarm, how soon it raises a true one, and what a look back finds.

More history moves no alarm, so one call on a whole year stands for a call on each of its days. The counts of
recall and specificity go straight to the detector, which is many times faster than a request. All other cases
go through the public functions.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import scoreline
from scoreline.core.arrays import Array
from scoreline.core.changes import Episode, find_episodes
from scoreline.operations.monitor import DEFAULTS
from tools.tables import markdown

_REFERENCE, _FOR_A_CHECK, _YEAR = DEFAULTS["day"]
_DAYS = _REFERENCE + _YEAR
_RISK, _MISSED, _NEGATIVES_PER_POSITIVE = 0.05, 0.1, 10
# For each thing that is watched: how many metrics, and whether against a floor that their mean sits on.
_WATCHES = {
    "Recall": (1, False),
    "Recall and specificity": (2, False),
    "Recall, floor at its mean": (1, True),
}
Random = np.random.Generator


def _wobbling(random: Random, deviation: float) -> Array:
    size = _MISSED * (1 - _MISSED) / deviation**2 - 1
    return random.beta(_MISSED * size, (1 - _MISSED) * size, _DAYS)


def _swinging(random: Random) -> Array:
    """Each day's rate is the mean of three independent ones, of which it shares two with the day before."""
    rates = _wobbling(random, 0.03 * 3**0.5)
    return (rates + np.roll(rates, 1) + np.roll(rates, 2)) / 3


_STEADY: dict[str, Callable[[Random], Array]] = {
    "constant": lambda random: np.full(_DAYS, _MISSED),
    "wobbles by 0.02": lambda random: _wobbling(random, 0.02),
    "wobbles by 0.05": lambda random: _wobbling(random, 0.05),
    "is 0.07 lower at weekends": lambda random: np.where(np.arange(_DAYS) % 7 < 5, 0.08, 0.15),
    "swings by 0.03 for days at a time": _swinging,
}


def _counts(random: Random, rows: float, rates: Array) -> Array:
    sizes = random.poisson(rows, len(rates)).clip(1)
    return np.array([random.binomial(sizes, rates), sizes], np.float64)


def _first_alarm(counts: Array, metrics: int, floor: bool) -> Episode | None:
    first = _FOR_A_CHECK if floor else _REFERENCE
    normal, counts = (_MISSED, counts[:, :_YEAR]) if floor else (counts[:, :first].sum(1), counts)
    return next(find_episodes(counts, first, normal, np.full(counts.shape[1], _RISK / metrics), _YEAR), None)


def _false_alarms(random: Random, runs: int) -> Iterator[list[str]]:
    for name, rates in _STEADY.items():
        for positives in 5, 50, 500:
            alarms = np.zeros(len(_WATCHES))
            for _ in range(runs):
                both = [
                    _counts(random, positives * each, rates(random)) for each in (1, _NEGATIVES_PER_POSITIVE)
                ]
                alarms += [any(_first_alarm(c, n, floor) for c in both[:n]) for n, floor in _WATCHES.values()]
            yield [name, str(positives), *(f"{each:.1%}" for each in alarms / runs)]


def _delays(random: Random, runs: int) -> Iterator[list[str]]:
    for start in 30, 150, 300:
        rates = np.where(np.arange(start + 60) < start, _MISSED, 0.2)
        histories, cells = [_counts(random, 50, rates) for _ in range(runs)], []
        for watch in _WATCHES.values():
            alarms = (_first_alarm(counts, *watch) for counts in histories)
            # A false alarm before the fall counts as a miss.
            days = [each.raised - start + 1 if each and each.raised >= start else np.inf for each in alarms]
            cells.append("{:g} ({:g} to {:g})".format(*np.quantile(days, [0.5, 0.25, 0.75], method="higher")))
        yield [str(start), *cells]


def _times(periods: Array, step: int = 1) -> Array:
    return np.datetime64("2026-01-05") + step * periods


def _request(random: Random, positives: float, rates: Array, step: int = 1) -> dict[str, Any]:
    (missed, rows), size = _counts(random, positives, rates), len(rates)
    flagged, negatives = _counts(random, positives * _NEGATIVES_PER_POSITIVE, np.full(size, 0.05))
    return {
        "y_true": np.repeat([1, 1, 0, 0], size),
        "y_pred": np.repeat([1, 0, 1, 0], size),
        "count": np.concatenate([rows - missed, missed, flagged, negatives - flagged]).astype(np.int64),
        "time": _times(np.tile(np.arange(size), 4), step),
    }


def _scored(random: Random, days: int, rows: int) -> dict[str, Any]:
    truth = random.random(days * rows) < 0.2
    scores = 1 / (1 + np.exp(np.where(truth, -1.2, 1.2) + random.normal(size=len(truth))))
    return {"y_true": truth, "y_score": scores, "time": _times(np.arange(len(truth)) // rows)}


def _other_false_alarms(random: Random, runs: int) -> Iterator[list[str]]:
    """The risk is spent on 40 days here, so that short histories test it as hard as a year would."""
    looks, rows = 40, 100
    size = (_REFERENCE + looks) * rows

    def audit(request: dict[str, Any]) -> dict[str, Any]:
        flagged = request["y_score"] >= 0.5
        return {"sample_weight": np.where(flagged, 1, 5 * (random.random(size) < 0.2))}

    def late_labels(request: dict[str, Any]) -> dict[str, Any]:
        """Over the last 20 days ever fewer rows have their label, and the flagged ones lack it most."""
        arrived = np.minimum(np.arange(size)[::-1] / (20 * rows), 1)
        known = random.random(size) < np.where(request["y_score"] >= 0.5, arrived**2, arrived**0.5)
        return {"y_true": np.where(known, request["y_true"], np.nan), "missing": "estimate"}

    cases: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
        "F1, ROC AUC and log loss": lambda _: {"metrics": ["f1", "roc_auc", "log_loss"]},
        "Five slices": lambda _: {"groups": {"site": random.integers(0, 5, size)}},
        "A weighted audit sample": audit,
        'Late labels, with `missing: "estimate"`': late_labels,
        'The same with `missing: "drop"`': lambda request: late_labels(request) | {"missing": "drop"},
    }
    for name, change in cases.items():
        requests = (_scored(random, _REFERENCE + looks, rows) for _ in range(runs))
        alarms = [bool(scoreline.monitor(**each | change(each), looks=looks)["alarms"]) for each in requests]
        yield [name, f"{np.mean(alarms):.1%}"]


def _looks_back(random: Random, runs: int) -> Iterator[list[str]]:
    cases: dict[str, tuple[float, Callable[[], Array]]] = {
        "Falls from 0.96 to 0.80 for the last 8 weeks": (22, lambda: np.repeat([0.04, 0.2], [18, 8])),
        "Constant": (22, lambda: np.full(26, 0.04)),
        "Wobbles by 0.03": (500, lambda: _wobbling(random, 0.03)[:26]),
    }
    for name, (positives, rates) in cases.items():
        requests = (_request(random, positives, rates(), 7) for _ in range(runs))
        falls = [scoreline.diagnose(**each, period="week")["report"]["falls"] for each in requests]
        found = [any(fall["metric"] == "recall" or "Falls" not in name for fall in each) for each in falls]
        yield [name, str(positives), f"{np.mean(found):.1%}"]


def _repeated_gates(random: Random, runs: int) -> Iterator[list[str]]:
    """A gate whose floor is the true recall, run again each time that 100 more positives have come."""
    verdicts, checks = [], [{"metric": "recall", "min": 1 - _MISSED}]
    for _ in range(runs):
        for run, missed in enumerate(random.binomial(100, _MISSED, 12).cumsum().tolist(), 1):
            rows = {"y_true": [1, 1], "candidate": {"y_pred": [1, 0]}, "count": [100 * run - missed, missed]}
            verdicts.append(scoreline.gate(**rows, checks=checks)["verdict"])
    for verdict in "pass", "fail":
        wrong = np.reshape(verdicts, (runs, 12)) == verdict
        yield [verdict, f"{wrong.mean():.1%}", f"{wrong.any(1).mean():.1%}"]


def run(scale: float, seed: int) -> str:
    random, runs, requests = np.random.default_rng(seed), round(1000 * scale), round(200 * scale)
    tables = (
        (["The true recall", "Positives a day", *_WATCHES], _false_alarms(random, runs)),
        (["Days before the fall", *_WATCHES], _delays(random, runs)),
        (
            ["Recall over 26 weeks", "Positives a week", "A lasting fall is stated"],
            _looks_back(random, requests),
        ),
        (["Case", "False alarms"], _other_false_alarms(random, requests)),
        (
            ["A gate's wrong verdict", "In one run", "In any of 12 runs"],
            _repeated_gates(random, 2 * requests),
        ),
    )
    return "\n\n".join(markdown(head, lines) for head, lines in tables)
