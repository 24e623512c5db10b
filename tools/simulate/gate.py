"""How often each kind of check gives the wrong verdict, and the right one."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

import scoreline
from tools.simulate.population import AT_SPECIFICITY, margins, true_values
from tools.tables import markdown

TRIALS = 1000
# Checks that resample a ranking are slow, so they get fewer trials for each number of positives.
SLOW_TRIALS, SLOW_RESAMPLES = {20: 1000, 100: 1000, 500: 400, 5000: 250}, 200
SAMPLED_PREVALENCE, THINNING, TARGET = 0.25, 20, 0.05
# The incumbent's gap between the classes (AUC 0.80 and 0.98), and how alike the two models' errors are.
FAIR, STRONG, CORRELATION = 1.2, 2.8, 0.98
# Per scenario: the verdict that is counted, and its pairs of the incumbent's and the candidate's gap.
SCENARIOS = {
    "equal": ("fail", [(FAIR, FAIR), (STRONG, STRONG)]),
    "just beyond": ("pass", [(FAIR, FAIR - 0.3), (STRONG, STRONG - 0.3)]),
    "worse": ("fail", [(STRONG, 0.01)]),
    "better": ("pass", [(FAIR / 2, 5.0)]),
}


@dataclass(frozen=True)
class Kind:
    limit: str
    metric: str
    variant: str = ""

    @property
    def prevalence(self) -> float:
        odds = SAMPLED_PREVALENCE / (1 - SAMPLED_PREVALENCE) / THINNING
        return {"downsampled": odds / (1 + odds), "target prevalence": TARGET}.get(
            self.variant, SAMPLED_PREVALENCE
        )

    @property
    def slow(self) -> bool:
        return self.variant == "at" or self.metric == "average_precision"

    def check(self, scenario: str, old: float, new: float) -> dict:
        """The limit sits at the incumbent's true value, or a hair on the wrong side of the candidate's."""
        name = f"{self.metric} at" if self.variant == "at" else self.metric
        was, now = (true_values(gap, self.prevalence)[name] for gap in (old, new))
        beyond = scenario == "just beyond"
        limit = {"min": now + 1e-6 if beyond else was, "margin": was - now - 1e-6 if beyond else 0.0}[
            self.limit
        ]
        at = {"metric": "specificity", "min": AT_SPECIFICITY} if self.variant == "at" else None
        return {"metric": self.metric, self.limit: float(limit), "at": at}


KINDS = [
    Kind(limit, *rest)
    for limit in ("min", "margin")
    for rest in (
        ["recall"],
        ["roc_auc"],
        ["f1"],
        ["average_precision"],
        ["recall", "at"],
        ["precision", "downsampled"],
        ["precision", "target prevalence"],
        ["average_precision", "downsampled"],
        ["f1_macro", "multiclass"],
    )
]


def _share(job: tuple[int, int, Kind, int, str, tuple[float, float]]) -> float:
    seed, trials, kind, positives, scenario, gaps = job
    random, verdicts = np.random.default_rng(seed), Counter()
    check, rows = kind.check(scenario, *gaps), int(positives / SAMPLED_PREVALENCE)
    ranks = kind.slow or kind.metric == "roc_auc"
    for trial in range(trials):
        truth, shared = random.random(rows) < SAMPLED_PREVALENCE, random.normal(size=rows)
        noises = shared, CORRELATION * shared + (1 - CORRELATION**2) ** 0.5 * random.normal(size=rows)
        outputs = [margins(truth, noise, gap) for noise, gap in zip(noises, gaps, strict=True)]
        old, new = ({"y_score": output} if ranks else {"y_pred": output >= 0} for output in outputs)
        request = {
            "y_true": truth,
            "candidate": new,
            "checks": [check],
            "bootstrap": SLOW_RESAMPLES if kind.slow else None,
            "seed": trial,
        }
        request |= {"incumbent": old} if kind.limit == "margin" else {}
        request |= {"sample_weight": np.where(truth, 1.0, THINNING)} if kind.variant == "downsampled" else {}
        request |= {"target_prevalence": TARGET} if kind.variant == "target prevalence" else {}
        task = "multiclass" if kind.variant == "multiclass" else "binary"
        verdicts[scoreline.gate(task=task, **request)["verdict"]] += 1
    return verdicts[SCENARIOS[scenario][0]] / trials


def run(scale: float) -> str:
    cases, sizes = [], []
    for kind, positives, scenario in product(KINDS, SLOW_TRIALS, SCENARIOS):
        pairs = SCENARIOS[scenario][1]
        trials = SLOW_TRIALS[positives] if kind.slow else TRIALS
        for gaps in pairs[:1] if kind.slow and positives == 5000 else pairs:
            cases.append((kind, positives, scenario, gaps))
            # The clear cases are near 100%, which fewer trials show.
            sizes.append(int(trials * scale / (10 if scenario in ("worse", "better") else 1)))
    with ProcessPoolExecutor() as pool:
        shares = pool.map(
            _share,
            [(seed, max(size, 1), *case) for seed, (size, case) in enumerate(zip(sizes, cases, strict=True))],
        )
        worst: dict[tuple, float] = {}
        for case, share in zip(cases, shares, strict=True):
            worst[case[:3]] = max(share, worst.get(case[:3], 0))

    def line(kind: Kind) -> list[str]:
        digits = {"equal": 1, "just beyond": 1, "worse": 0, "better": 0}
        cells = (
            " / ".join(f"{100 * worst[kind, size, name]:.{digits[name]}f}" for size in SLOW_TRIALS)
            for name in SCENARIOS
        )
        return [f"`{kind.limit}` on `{kind.metric}`{', ' * bool(kind.variant)}{kind.variant}", *cells]

    head = ["Check", "Equal: fails", "Just beyond: passes", "Clearly worse: fails", "Clearly better: passes"]
    return markdown(head, map(line, KINDS))
