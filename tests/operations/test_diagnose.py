"""Weak slices, against SciPy and statsmodels; and what every finding keeps to."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import scoreline
from scoreline.core.diagnosis.candidates import bin_feature
from scoreline.core.diagnosis.proportions import log_fisher
from tests.commands import command
from tests.helpers import client, without

FINDINGS = ("weak_slices", "slices_tried", "gaps", "confusions")


def batch(risk, rows=4000, seed=0):
    """`risk` gives each row's chance of a mistake."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "site": random.choice(list("abcd"), rows),
        "device": random.choice(list("pqrst"), rows),
        "age": random.integers(18, 90, rows),
        "dose": random.lognormal(size=rows),
        "y_true": (random.random(rows) < 0.4).astype(int),
    })  # fmt: skip
    frame["y_pred"] = frame.y_true ^ (random.random(rows) < risk(frame))
    return frame.assign(y_score=(frame.y_pred + random.random(rows)) / 2)


def diagnose(frame, **fields):
    return scoreline.diagnose(frame, **{"group_by": ["site", "device"], "metrics": ["accuracy"]} | fields)


def inside(frame, where):
    def meets(condition):
        column = frame[condition["by"]]
        if "low" in condition:
            return (column >= condition["low"]) & (column < condition["high"])
        return column.isna() if condition["value"] is None else column == condition["value"]

    return np.logical_and.reduce([meets(condition) for condition in where])


def places(answer):
    return [{each["by"]: each.get("value") for each in weak["where"]} for weak in answer["weak_slices"]]


def two_faults(f):
    return 0.1 + 0.3 * ((f.site == "a") & (f.device == "p")) + 0.1 * (f.site == "c")


@pytest.mark.parametrize("most", [5, 60, 3000, 30_000])
def test_fisher_equals_scipy(most):
    tables = np.random.default_rng(most).integers(0, most, (2, 2, 100))
    # Half of them near independence, where the tail is long.
    tables[1, :, :50] = tables[0, :, :50] + np.random.default_rng(0).integers(0, 3 * most**0.5, (2, 50))
    (b, a), (d, c) = tables
    higher = a * d > b * c
    expected = stats.hypergeom.logsf(a - 1, a + b + c + d, a + c, a + b)
    found = log_fisher(tables.astype(float))
    assert found[higher] == pytest.approx(expected[higher], rel=1e-7, abs=1e-7)
    assert not found[~higher].any()


def test_fisher_on_huge_counts_is_never_below_the_normal_tail_and_near_it():
    rows, z = 1e14, 6
    shift = z * (rows / 2) ** 0.5 / 2
    table = np.array([[rows / 2 - shift, rows / 2 + shift], [rows / 2 + shift, rows / 2 - shift]])
    assert 1 <= np.exp(log_fisher(table[..., None])[0]) / stats.norm.sf(z) < 1.05


@pytest.mark.parametrize("metrics", [["accuracy"], ["recall", "specificity"], ["fpr", "precision"]])
def test_weak_slices_equal_fisher_and_holm(metrics):
    frame = batch(two_faults, 8000)
    truth, flagged = frame.y_true == 1, frame.y_pred == 1
    members = {"accuracy": truth | ~truth, "recall": truth, "precision": flagged}
    alone = [[{"by": by, "value": value} for value in sorted(set(frame[by]))] for by in ("device", "site")]
    slices = [*([each] for each in alone[0] + alone[1]), *map(list, itertools.product(*alone))]
    tables = {}
    for metric, where in itertools.product(metrics, slices):
        among = members.get(metric, ~truth)
        tables[metric, str(where)] = np.bincount(
            (2 * ~inside(frame, where) + (truth == flagged))[among]
        ).reshape(2, 2)
    p_values = [stats.fisher_exact(table, "greater").pvalue for table in tables.values()]
    adjusted = dict(zip(tables, multipletests(p_values, method="holm")[1], strict=True))

    answer = diagnose(frame, metrics=metrics)
    assert answer["slices_tried"] == len(tables)
    assert {weak["metric"] for weak in answer["weak_slices"]} == set(metrics)
    for weak in answer["weak_slices"]:
        table = tables[key := (weak["metric"], str(weak["where"]))]
        hits, sizes = table[:, int(weak["metric"] != "fpr")], table.sum(1)
        shares, (low, high) = hits / sizes, proportion_confint(hits, sizes, method="beta")
        assert weak["p_adjusted"] == pytest.approx(adjusted[key], rel=1e-8, abs=0)
        assert [weak["value"], weak["rest"]] == pytest.approx(shares)
        assert (weak["n"], weak["support"]) == (inside(frame, weak["where"]).sum(), sizes[0])
        margins = (
            np.hypot(shares[0] - low[0], high[1] - shares[1]),
            np.hypot(high[0] - shares[0], shares[1] - low[1]),
        )
        ends = shares[0] - shares[1] - margins[0], shares[0] - shares[1] + margins[1]
        assert (weak["ci_low"], weak["ci_high"]) == pytest.approx(ends, abs=1e-3)
    listed = [weak["p_adjusted"] for weak in answer["weak_slices"]]
    assert listed == sorted(listed)


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        (lambda f: 0.1, []),
        (lambda f: 0.1 + 0.15 * (f.site == "b"), [{"site": "b"}]),
        (two_faults, [{"site": "a", "device": "p"}, {"site": "c"}]),
        (lambda f: 0.05 + 0.2 * (f.site == "b") + 0.1 * (f.device == "q"), [{"site": "b"}, {"device": "q"}]),
        (
            lambda f: 0.05 + (f.site == "b") * (0.25 + 0.2 * (f.device == "q")),
            [{"site": "b"}, {"site": "b", "device": "q"}],
        ),
    ],
    ids=["none", "one group", "two apart", "two that cross", "one within another"],
)
def test_each_real_fault_is_listed_once_and_nothing_else(risk, expected):
    assert places(diagnose(batch(risk, 20_000), features=["age", "dose"])) == expected


def test_a_fault_in_a_range_at_one_site_is_not_blamed_on_all_sites():
    frame = batch(lambda f: 0.05 + 0.6 * ((f.site == "a") & (f.age >= 79)), 40_000)
    found = places(diagnose(frame, features=["age"]))
    assert found and all(where == {"site": "a", "age": None} for where in found)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_conditions_are_a_filter_and_missing_numbers_a_slice(kind):
    frame = batch(lambda f: 0.05 + 0.2 * (f.age >= 70) + 0.2 * (f.dose < 0.5) + 0.4 * (f.index < 200))
    frame["dose"] = frame.dose.round(1).where(frame.index >= 200)
    answer = diagnose(frame.astype({"dose": kind}), features=["age", "dose"])
    assert [{"by": "dose", "value": None}] in [weak["where"] for weak in answer["weak_slices"]]
    assert len(answer["weak_slices"]) == 3
    for weak in answer["weak_slices"]:
        rows = frame[inside(frame, weak["where"])]
        assert (weak["n"], weak["value"]) == (len(rows), pytest.approx((rows.y_true == rows.y_pred).mean()))


@pytest.mark.parametrize("seed", range(12))
def test_edges_hold_every_value_and_leave_no_bin_empty(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=random.choice([1, 12, 500])) * 10.0 ** random.choice([-300, -3, 1, 17, 300])
    values = np.where(random.random(len(values)) < seed % 3 * 0.45, 0, values)
    edges, codes = bin_feature(values, None)
    assert codes.tolist() == pd.cut(values, edges, right=False, labels=False).tolist()
    assert set(codes.tolist()) == set(range(len(edges) - 1))


def test_edges_are_round_numbers_near_the_deciles():
    assert bin_feature(np.arange(1000) / 10 + 0.0123, None)[0][1:-1] == [10, 20, 30, 40, 50, 60, 70, 80, 90]
    assert bin_feature(np.array([3.0, 1, 2, 2]), None)[0] == [1, 2, 3, 4]


def details(frame, names):
    random = np.random.default_rng(1)
    frame["sample_weight"], frame["cluster_id"] = random.lognormal(0, 0.3, len(frame)), frame.index // 2
    return {name: name for name in names} | {"features": ["age", "dose"]}


DETAILS = [[], ["sample_weight"], ["cluster_id"], ["sample_weight", "cluster_id"]]


@pytest.mark.parametrize("names", DETAILS, ids=str)
def test_row_order_changes_no_finding(names):
    frame = batch(two_faults).assign(row=lambda f: f.index, y_score=lambda f: f.y_score.round(1))
    fields = details(frame, names) | {"id": "row"}
    first, second = diagnose(frame, **fields), diagnose(frame.sample(frac=1, random_state=0), **fields)
    assert first["weak_slices"]
    assert [first[name] for name in FINDINGS] == [second[name] for name in FINDINGS]
    assert [each["id"] for each in first["mistakes"]] == [each["id"] for each in second["mistakes"]]


@pytest.mark.parametrize("names", DETAILS, ids=str)
def test_count_equals_repeated_rows(names):
    frame = batch(two_faults, 2500).assign(n=lambda f: f.age // 20)
    fields = details(frame, names)
    counted, repeated = (
        diagnose(frame, count="n", **fields),
        diagnose(frame.loc[frame.index.repeat(frame.n)], **fields),
    )
    assert counted["weak_slices"]
    assert [counted[name] for name in FINDINGS] == [repeated[name] for name in FINDINGS]


def test_weights_count_in_values_and_add_no_evidence():
    frame = batch(two_faults).assign(even=1000.0, uneven=lambda f: f.dose**0.3)
    plain, even, uneven = (
        diagnose(frame, sample_weight=name)["weak_slices"][0] for name in (None, "even", "uneven")
    )
    assert even["p_adjusted"] == pytest.approx(plain["p_adjusted"], rel=1e-6, abs=0)
    rows = frame[inside(frame, uneven["where"])]
    assert uneven["value"] == pytest.approx(np.average(rows.y_true == rows.y_pred, weights=rows.uneven))


def test_one_heavy_mistake_is_no_weak_slice():
    frame = batch(lambda f: 0.1).assign(w=1.0)
    frame.loc[(frame.y_true != frame.y_pred).idxmax(), "w"] = 500
    assert diagnose(frame, sample_weight="w")["weak_slices"] == []


def test_copies_within_a_cluster_add_no_evidence():
    frame = batch(two_faults).assign(patient=lambda f: f.index, copies=20)
    once, copied, clustered = (
        diagnose(frame, **fields)
        for fields in ({}, {"count": "copies"}, {"count": "copies", "cluster_id": "patient"})
    )
    assert len(places(copied)) > len(places(once))
    assert places(clustered) == places(once)
    for plain, wider in zip(once["weak_slices"], clustered["weak_slices"], strict=True):
        assert plain["p_adjusted"] < wider["p_adjusted"] < plain["p_adjusted"] ** 0.7
        assert plain["ci_low"] - 0.02 < wider["ci_low"] < plain["ci_low"]


def test_one_bad_cluster_is_no_weak_slice():
    frame = batch(lambda f: 0.1 + 0.8 * (f.index < 100)).assign(patient=lambda f: f.index // 100)
    frame["site"] = np.where(frame.index < 100, "alone", frame.site)
    assert places(diagnose(frame)) == [{"site": "alone"}]
    answer = diagnose(frame, cluster_id="patient")
    assert answer["weak_slices"] == [] and all(gap["p_value"] > 0.05 for gap in answer["gaps"])


def test_the_command_the_server_and_python_agree(tmp_path):
    frame = batch(two_faults, 2000).assign(row=lambda f: [f"{i:05}" for i in f.index])
    frame.loc[::7, "dose"] = None
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags = "--group-by site --group-by device --features dose --id row --metrics accuracy --format json"
    columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
    request = {name: columns[name] for name in ("y_true", "y_pred", "y_score")} | {
        "groups": {name: columns[name] for name in ("site", "device")},
        "features": {"dose": columns["dose"]},
        "id": columns["row"],
        "metrics": ["accuracy"],
    }
    answers = [
        diagnose(frame, features=["dose"], id="row").to_dict(),
        scoreline.diagnose(**request).to_dict(),
        command("diagnose", tmp_path / "rows.csv", *flags.split()).json,
        client().post("/v1/binary/diagnose", json=request).json(),
    ]
    findings = [without(answer, "report", "line", "columns") for answer in answers]
    assert findings[0]["weak_slices"] and len(findings[0]["mistakes"][0]["id"]) == 5
    assert findings[1:] == findings[:-1]


@pytest.mark.parametrize(
    ("fields", "loc", "words"),
    [
        ({"features": {"age": [1, "old", 3]}}, ("features", "age", 1), '"old".*as a group'),
        ({"features": {"age": [1, 2]}}, ("features", "age"), "has 2 rows"),
        ({"features": {"a": [1, 2, 3]}, "groups": {"a": [1, 2, 2]}}, ("features", "a"), "both a group"),
        ({"metrics": ["recall", "f1"]}, ("metrics", 1), "a proportion of rows"),
        ({"id": ["a", None, "c"]}, ("id", 1), "is None"),
        ({"id": ["a", "b", [1]]}, ("id", 2), "a list"),
        ({"features": {f"x{i}": [1, 2, 3] for i in range(400)}}, ("features",), "candidate slices"),
        ({"task": "multiclass", "metrics": ["top_k_accuracy"]}, ("metrics", 0), "needs `y_score`"),
    ],
)
def test_bad_input_names_its_cause(fields, loc, words):
    with pytest.raises(scoreline.InputError, match=words) as raised:
        scoreline.diagnose(y_true=[0, 1, 1], y_pred=[0, 1, 0], **fields)
    assert raised.value.loc == loc


def test_a_files_text_column_as_a_feature_is_sent_to_the_groups(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("y_true,y_pred,site\n1,1,north\n0,1,south\n")
    with pytest.raises(scoreline.InputError, match=r'Line 2, column "site": "north".*as a group'):
        scoreline.diagnose(path, features=["site"])


@pytest.mark.parametrize("values", [[None, None, None], [5, 5, 5], [5, None, 5], [-1.7e308, 0, 1.7e308]])
def test_a_feature_with_little_in_it_finds_nothing(values):
    answer = scoreline.diagnose(
        y_true=[1, 1, 1], y_pred=[0, 1, 0], features={"x": values}, groups={"g": [1, 1, 1]}
    )
    assert (answer["weak_slices"], answer["gaps"]) == ([], [])


def test_a_table_is_searched_by_its_suitable_columns():
    frame, random = batch(two_faults), np.random.default_rng(1)
    frame = frame.assign(
        ticket=frame.index + 1000,
        userId=frame.index % 7,
        note=[f"Customer wrote message {i}" for i in frame.index],
        rival=(frame.y_true + 2 * random.random(len(frame))) / 3,
        margin=10 * frame.y_score - 5,
        decision=frame.y_pred.map({0: "allow", 1: "block"}),
        tags=[["a"]] * len(frame),
    )
    answer = diagnose(frame, group_by=None)
    assert answer["columns_searched"] == ["site", "device", "age", "dose"]
    assert places(answer)[0] == {"site": "a", "device": "p"}
    assert "site, device, age and dose" in answer.render("text").decode()
    assert diagnose(frame, group_by=[])["columns_searched"] == []


@pytest.mark.parametrize("feature", ["y_score", "logit"])
def test_the_score_is_no_feature(feature):
    frame = batch(lambda f: 0.1).assign(logit=lambda f: -np.log(1 / f.y_score - 1))
    answer = diagnose(frame, features=[feature], metrics=None)
    assert (answer["weak_slices"], answer["columns_searched"]) == ([], ["device", "site"])
    assert "output_not_searched" in [warning["code"] for warning in answer["report"]["warnings"]]


def test_the_headline_names_an_unproven_slice_and_agrees_with_the_gaps():
    rows = {"y_true": [1] * 6, "y_pred": [1, 0] * 3, "groups": {"g": list("aabbcc")}, "metrics": ["recall"]}
    answer = scoreline.diagnose(**rows, count=[85, 15, 97, 3, 880, 120])
    assert answer["weak_slices"] == [] and answer["gaps"][0]["p_value"] < 0.05
    assert answer["most_suspect"]["p_adjusted"] > 0.05
    assert re.search(
        r'differs by g\. The slice where g is "[ac]" looks weakest, but that could be chance',
        answer.render("markdown").decode(),
    )


def test_mistakes_have_their_line_and_other_columns_and_all_are_exported(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text('y_true,y_score,note\n1,0.9,"two\nlines"\n,0.5,\n1,0.2,=1+1\n\n0,0.95,ok\n')
    (first,) = scoreline.diagnose(path, missing="drop", limit=1)["mistakes"]
    assert (first["row"], first["line"], first["columns"]) == (3, 7, {"note": "ok"})
    command("diagnose", path, "--missing", "drop", "--limit", 1, "-o", tmp_path / "wrong.csv")
    exported = pd.read_csv(tmp_path / "wrong.csv")
    assert (list(exported.line), list(exported.note)) == ([7, 5], ["ok", "'=1+1"])


def test_two_heavy_misses_in_one_slice_do_not_make_it_weak():
    # Both misses of an audit sample fall into a given third of the rows one time in nine.
    rows = {"y_true": [1, 1, 0, 1, 0], "y_pred": [1, 0, 0, 1, 0], "groups": {"site": [*"aaabb"]}}
    rows |= {"sample_weight": [1, 100, 100, 1, 100], "count": [300, 2, 300, 600, 600]}
    assert scoreline.diagnose(**rows)["weak_slices"] == []
    assert scoreline.diagnose(**rows | {"count": [6000, 40, 6000, 12000, 12000]})["weak_slices"]


@pytest.mark.parametrize("seed", [5, 11, 27, 29])
def test_the_slice_that_looks_weakest_is_estimated_below_the_rest(seed):
    # With these seeds, a topic's labelled rows look worse, but its estimate for all rows is better.
    random = np.random.default_rng(seed)
    correct = random.random(600) < 0.65
    rows = {"correct": [*correct[:90].tolist(), *[None] * 510], "proxy": correct ^ (random.random(600) < 0.2)}
    rows |= {"groups": {"topic": random.integers(0, 2, 600)}}
    suspect = scoreline.diagnose(**rows, task="graded", missing="estimate")["most_suspect"]
    assert suspect is None or suspect["value"] < suspect["rest"]
