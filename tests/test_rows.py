import numpy as np

from scoreline.core.rows import Rows, unique_rows


def test_clusters_follow_their_rows():
    labels = np.array([0, 1, 2])
    rows = Rows("multiclass", labels, labels, classes=3, cluster=np.array([7, 8, 9]))
    assert rows.take(np.array([2, 0])).of_class(1).cluster.tolist() == [9, 7]


def test_equal_rows_of_different_clusters_stay_apart():
    flags = np.ones(3, bool)
    (unique,) = unique_rows([Rows("binary", flags, flags, cluster=np.array([5, 2, 5]))])
    assert (unique.cluster.tolist(), unique.count.tolist()) == ([2, 5], [1, 2])
