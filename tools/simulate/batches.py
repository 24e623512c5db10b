"""The settings of the simulations. Each is a finite population, so its true metrics are exact."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtri, softmax

from scoreline.core.arrays import Array
from scoreline.core.label_sets import sets_of_matrices
from scoreline.core.rows import Rows, TargetType

TASKS = ("binary", "multiclass", "multilabel")
SCORES = ("calibrated", "mixed", "tied", "overconfident")
# Weighted rows are sampled with a chance that is inverse to their weight. The weights are log-normal, or they
# follow the class, the first model's prediction (an audit sample), or a column that is sent as `strata`.
SAMPLINGS = ("independent", "log-normal", "by class", "by prediction", "by stratum", "clustered")
_POPULATION, _MOST_ROWS = 100_000, 2000
# Of mixed scores, the share of rows whose evidence is another row's: these are the confident misses.
_MISLED = 0.03
# The second model is a little worse, and its errors are much like the first one's.
_WORSE, _ALIKE = 0.9, 0.95


@dataclass(frozen=True)
class Setting:
    task: TargetType
    sampling: str
    scores: str
    classes: int
    # The rarest class's share of a batch, and the AUC of the evidence for each class.
    share: float
    auc: float
    # The expected rows of the rarest class, or the number of clusters.
    size: int
    # Weighted: how much more the heavy rows weigh. Clustered: the correlation of errors in a cluster.
    strength: float
    seed: int
    # The mean number of rows in a cluster.
    cluster: int = 8

    def __str__(self) -> str:
        size = (
            f"{self.size} clusters of {self.cluster}"
            if self.sampling == "clustered"
            else f"{self.size} rare rows"
        )
        return (
            f"{self.task}, {self.sampling} ({self.strength:.2g}), {self.scores} scores, "
            f"{self.classes} classes, rarest {self.share:.1%}, AUC {self.auc:.3f}, {size}"
        )


def settings(task: TargetType, sampling: str, count: int, seed: int) -> list[Setting]:
    """Sizes and kinds of scores take turns. The rest is drawn, so another seed gives a fresh set."""
    random = np.random.default_rng([seed, TASKS.index(task), SAMPLINGS.index(sampling)])
    found = []
    for index in range(count):
        classes = 2 if task == "binary" else int(random.choice([3, 3, 5, 10]))
        size = ((10, 20, 50, 200) if sampling == "clustered" else (10, 10, 30, 100))[(index + index // 4) % 4]
        cluster = int(random.choice([8, 40])) if size <= 20 else 8
        even = 1 / classes if task == "multiclass" else 0.5
        # The rows of a cluster are mostly of one class, and a batch expects five clusters of the rarest.
        least = min(5 / size, even) if sampling == "clustered" else size / 2000
        share = float(np.exp(random.uniform(np.log(max(least, 0.01)), np.log(even))))
        auc = 1 - float(np.exp(random.uniform(np.log(0.01), np.log(0.35))))
        strength = random.uniform(0.1, 0.8) if sampling == "clustered" else random.choice([5, 20, 100])
        own_seed = int(random.integers(2**32))
        found.append(
            Setting(
                task,
                sampling,
                SCORES[index % 4],
                classes,
                share,
                auc,
                size,
                float(strength),
                own_seed,
                cluster,
            )
        )
    return found


class Population:
    """Two models' outputs on the same rows, from which batches are drawn with replacement."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self._random = setting, np.random.default_rng(setting.seed)
        random, clustered = self._random, setting.sampling == "clustered"
        self._sizes = np.ones(_POPULATION, np.int64)
        if clustered:
            self._sizes = random.geometric(1 / setting.cluster, _POPULATION // setting.cluster)
        self._starts = self._sizes.cumsum() - self._sizes
        self._owner = np.arange(len(self._sizes)).repeat(self._sizes)
        member = self._members()
        evidence = member
        if setting.scores == "mixed":
            misled = self._in_clusters(random.random(len(self._sizes)), random.random(len(member))) < _MISLED
            evidence = np.where(misled[:, None], random.permutation(member), member)
        noise, other = self._noise(member.shape[1]), self._noise(member.shape[1])
        gap = 2**0.5 * ndtri(setting.auc)
        second = _ALIKE * noise + (1 - _ALIKE**2) ** 0.5 * other
        self.models = self._rows(
            member, [(noise + gap * evidence, gap), (second + _WORSE * gap * evidence, gap)]
        )
        self._strata = random.random(len(member)) < 0.5
        self._weights = self._draw_weights(member)
        chances = 1 / self._weights
        self._cumulative = chances.cumsum() / chances.sum()
        # A batch is large enough to expect that many rows of the rarest class, and ten heavy rows.
        is_heavy = self._weights >= self._weights.mean() - 1e-9
        rare, heavy = (chances[rows].sum() / chances.sum() for rows in (member[:, 0], is_heavy))
        self._size = round(max(min(setting.size / rare, _MOST_ROWS), 10 / heavy))

    def _draw_weights(self, member: Array) -> Array:
        setting, first = self.setting, self.models[0]
        if setting.sampling == "log-normal":
            return self._random.lognormal(size=len(member))
        heavy = np.zeros(len(member), np.bool_)
        if setting.sampling == "by stratum":
            heavy = self._strata
        elif setting.sampling in ("by class", "by prediction"):
            # The heavy rows are those of the commonest class, or those without the rarest label.
            commonest = setting.task == "multiclass"
            rows = (
                first.of_class(setting.classes - 1 if commonest else 0) if setting.task != "binary" else first
            )
            heavy = (rows.truth if setting.sampling == "by class" else rows.predicted) == commonest
        return np.where(heavy, setting.strength, 1.0)

    def _in_clusters(self, of_clusters: Array, of_rows: Array) -> Array:
        """Most rows take their cluster's value."""
        follows = self._random.random(len(of_rows)) < 0.7
        return np.where(follows.reshape(-1, *[1] * (of_rows.ndim - 1)), of_clusters[self._owner], of_rows)

    def _members(self) -> Array:
        """Rows by classes. Their shares rise in equal ratios from the rarest one's."""
        setting, random = self.setting, self._random
        columns = setting.classes if setting.task == "multilabel" else 1
        draws = self._in_clusters(*(random.random((len(of), columns)) for of in (self._sizes, self._owner)))
        if setting.task != "multiclass":
            self._shares = np.geomspace(setting.share, 0.5, columns)
            return draws < self._shares
        ratios = np.geomspace(1, 100, 2000)[:, None] ** np.arange(setting.classes)
        shares = ratios[np.abs(1 / ratios.sum(1) - setting.share).argmin()]
        self._shares = shares / shares.sum()
        return self._shares.cumsum()[:-1].searchsorted(draws) == np.arange(setting.classes)

    def _noise(self, columns: int) -> Array:
        """Normal, with a part that a cluster shares, and for multilabel one that a row's labels share."""
        setting, random = self.setting, self._random
        noise = random.normal(size=(len(self._owner), columns))
        if setting.task == "multilabel":
            noise = 0.7**0.5 * noise + 0.3**0.5 * random.normal(size=(len(noise), 1))
        shared = setting.strength if setting.sampling == "clustered" else 0
        return (1 - shared) ** 0.5 * noise + shared**0.5 * random.normal(size=(len(self._sizes), columns))[
            self._owner
        ]

    def _rows(self, member: Array, outputs: list[tuple[Array, float]]) -> list[Rows]:
        setting, shares = self.setting, self._shares
        sharpness = 3 if setting.scores == "overconfident" else 1
        logits = [gap * ((x.round() if setting.scores == "tied" else x) - gap / 2) for x, gap in outputs]
        if setting.task == "multiclass":
            scores = [softmax(sharpness * (each + np.log(shares)), axis=1) for each in logits]
            truth = member.argmax(1)
            return [Rows("multiclass", truth, s.argmax(1), s, classes=setting.classes) for s in scores]
        # The threshold lies halfway between a probability of 0.5 and the class's share.
        flags = [each + logit(shares) / 2 >= 0 for each in logits]
        scores = [expit(np.clip(sharpness * (each + logit(shares)), -30, 30)) for each in logits]
        if setting.task == "binary":
            return [
                Rows("binary", member[:, 0], f[:, 0], s[:, 0]) for f, s in zip(flags, scores, strict=True)
            ]
        sets, (truth, *predicted) = sets_of_matrices([member, *flags])
        return [
            Rows("multilabel", truth, p, s, classes=setting.classes, sets=sets)
            for p, s in zip(predicted, scores, strict=True)
        ]

    def batch(self) -> list[Rows]:
        setting = self.setting
        if setting.sampling != "clustered":
            index = self._cumulative.searchsorted(self._random.random(self._size)).clip(max=_POPULATION - 1)
            weight = None if setting.sampling == "independent" else self._weights[index]
            strata = self._strata[index].astype(np.intp) if setting.sampling == "by stratum" else None
            return [replace(model.take(index), weight=weight, strata=strata) for model in self.models]
        chosen = self._random.integers(0, len(self._sizes), setting.size)
        sizes = self._sizes[chosen]
        cluster = np.arange(setting.size).repeat(sizes)
        index = (self._starts[chosen] - sizes.cumsum() + sizes)[cluster] + np.arange(len(cluster))
        return [replace(model.take(index), cluster=cluster) for model in self.models]
