import numpy as np

from scoreline.core.rows import Rows, unique_rows


def test_clusters_follow_their_rows():
    labels = np.array([0, 1, 2])
    rows = Rows("multiclass", labels, labels, classes=3, cluster=np.array([7, 8, 9]))
    assert rows.take(np.array([2, 0])).of_class(1).cluster.tolist() == [9, 7]


def test_equal_rows_of_different_clusters_stay_apart():
    flags = np.ones(3, bool)
    (unique,) = unique_rows([Rows("binary", flags, flags, cluster=np.array([5, 2, 5]))])
    assert (unique.cluster.tolist(), sorted(unique.count.tolist())) == ([0, 1], [1, 2])


def test_the_names_of_clusters_and_the_order_of_rows_change_nothing():
    random = np.random.default_rng(0)
    truth, predicted = random.random((2, 200)) < 0.5
    cluster, order = random.integers(0, 60, 200), random.permutation(200)
    (first,) = unique_rows([Rows("binary", truth, predicted, cluster=cluster)])
    renamed = Rows("binary", truth, predicted, cluster=1000 * random.permutation(60)[cluster])
    (second,) = unique_rows([renamed.take(order)])
    for field in ("truth", "predicted", "count", "cluster"):
        assert getattr(first, field).tolist() == getattr(second, field).tolist()
