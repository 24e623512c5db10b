"""Settings for the coverage simulation. Each is a finite population, so its true metrics are exact."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtri, softmax

from scoreline.core.arrays import Array
from scoreline.core.label_sets import sets_of_matrices
from scoreline.core.rows import Rows, Task

SCORES = ("calibrated", "mixed", "tied", "overconfident")
SAMPLINGS = ("independent", "weighted", "clustered")
_POPULATION = 100_000
# Of mixed scores, the share of rows whose evidence is another row's: these are the confident misses.
_MISLED = 0.03
_MEAN_CLUSTER = 8
# The second model is a little worse, and its errors are much like the first one's.
_WORSE, _ALIKE = 0.9, 0.95


@dataclass(frozen=True)
class Setting:
    task: Task
    sampling: str
    scores: str
    classes: int
    # The rarest class's share of a batch, and the AUC of the evidence for each class.
    share: float
    auc: float
    # The expected rows of the rarest class, or the number of clusters.
    size: int
    # Weighted: how much more the commonest class weighs. Clustered: the correlation of errors in a cluster.
    strength: float
    seed: int


def settings(task: Task, sampling: str, count: int, seed: int) -> list[Setting]:
    """Sizes and kinds of scores take turns. The rest is drawn, so another seed gives a fresh set."""
    random = np.random.default_rng([seed, len(task), len(sampling), SAMPLINGS.index(sampling)])
    found = []
    for index in range(count):
        classes = 2 if task == "binary" else int(random.choice([3, 5, 10]))
        size = ((10, 20, 50, 200) if sampling == "clustered" else (10, 10, 30, 100))[(index + index // 4) % 4]
        even = 1 / classes if task == "multiclass" else 0.5
        least = min(max(0.01, 12 / (size * _MEAN_CLUSTER)), even) if sampling == "clustered" else size / 2000
        share = float(np.exp(random.uniform(np.log(max(least, 0.01)), np.log(even))))
        auc = 1 - float(np.exp(random.uniform(np.log(0.01), np.log(0.35))))
        strength = random.uniform(0.1, 0.8) if sampling == "clustered" else random.choice([1, 5, 20])
        own_seed = int(random.integers(2**32))
        found.append(
            Setting(task, sampling, SCORES[index % 4], classes, share, auc, size, float(strength), own_seed)
        )
    return found


class Population:
    """Two models' outputs on the same rows, from which batches are drawn with replacement."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self._random = setting, np.random.default_rng(setting.seed)
        random, clustered = self._random, setting.sampling == "clustered"
        self._sizes = np.ones(_POPULATION, np.int64)
        if clustered:
            self._sizes = random.geometric(1 / _MEAN_CLUSTER, _POPULATION // _MEAN_CLUSTER)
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
        weight = None
        if setting.sampling == "weighted":
            common = member[:, -1] if setting.task == "multiclass" else ~member[:, 0]
            weight = np.where(common, setting.strength, 1) * self._random.choice([0.5, 1, 1, 3], len(member))
        sharpness = 3 if setting.scores == "overconfident" else 1
        logits = [gap * ((x.round() if setting.scores == "tied" else x) - gap / 2) for x, gap in outputs]
        if setting.task == "multiclass":
            scores = [softmax(sharpness * (each + np.log(shares)), axis=1) for each in logits]
            truth = member.argmax(1)
            return [Rows("multiclass", truth, s.argmax(1), s, None, weight, setting.classes) for s in scores]
        # The cut lies halfway between a probability of 0.5 and the class's share.
        flags = [each + logit(shares) / 2 >= 0 for each in logits]
        scores = [expit(np.clip(sharpness * (each + logit(shares)), -30, 30)) for each in logits]
        if setting.task == "binary":
            return [
                Rows("binary", member[:, 0], f[:, 0], s[:, 0], None, weight)
                for f, s in zip(flags, scores, strict=True)
            ]
        sets, (truth, *predicted) = sets_of_matrices([member, *flags])
        return [
            Rows("multilabel", truth, p, s, None, weight, setting.classes, sets=sets)
            for p, s in zip(predicted, scores, strict=True)
        ]

    def batch(self) -> list[Rows]:
        setting = self.setting
        if setting.sampling != "clustered":
            index = self._random.integers(0, _POPULATION, round(setting.size / setting.share))
            return [model.take(index) for model in self.models]
        chosen = self._random.integers(0, len(self._sizes), setting.size)
        sizes = self._sizes[chosen]
        cluster = np.arange(setting.size).repeat(sizes)
        index = (self._starts[chosen] - sizes.cumsum() + sizes)[cluster] + np.arange(len(cluster))
        return [replace(model.take(index), cluster=cluster) for model in self.models]
