"""Flips, regressions and the gate's search, against SciPy, statsmodels and pandas."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics
from statsmodels.stats.multitest import multipletests

import scoreline
from tests.commands import command
from tests.helpers import client, codes, refused
from tests.operations.test_diagnose import inside

FAULT = [{"by": "country", "value": "br"}, {"by": "device", "value": "tablet"}]
MODELS = {"candidate": {"y_pred": "new"}, "incumbent": {"y_pred": "old"}, "group_by": ["country", "device"]}


def release(rows=40_000, broken=0.13, seed=0):
    """Recall rises from 0.65 to 0.70. For one country on one device, it falls from 0.77 to 0.69."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "key": [f"r{i:05}" for i in range(rows)],
        "country": random.choice(["br", "de", "fr", "in", "us"], rows),
        "device": random.choice(["desktop", "phone", "tablet"], rows),
        "age": random.integers(18, 90, rows),
        "y_true": random.random(rows) < 0.5,
    })  # fmt: skip
    fault = inside(frame, FAULT)
    old = random.random(rows) < np.where(fault, 0.767, 0.642)
    hurt = fault & frame.y_true
    flips = random.random(rows) < np.where(old, np.where(hurt, broken, 0.02), np.where(hurt, 0.08, 0.21))
    return frame.assign(old=frame.y_true == old, new=frame.y_true == (old ^ flips))


def gate(frame, **fields):
    check = {"metric": "recall", "margin": 0.02, "search": True} | fields.pop("check", {})
    return scoreline.gate(frame, **MODELS | {"checks": [check]} | fields)


def test_a_fall_in_one_country_on_one_device_fails_the_gate_and_comes_first():
    frame = release()
    assert gate(frame, check={"search": False})["verdict"] == "pass"
    answer = gate(frame, id="key")
    assert (answer["verdict"], answer["checks"][0]["where"]) == ("fail", FAULT)
    (found,) = answer["regressions"]
    positives = frame[inside(frame, FAULT) & frame.y_true]
    assert (found["where"], found["metric"], found["support"]) == (FAULT, "recall", len(positives))
    assert (found["value"], found["incumbent"]) == pytest.approx((positives.new.mean(), positives.old.mean()))
    assert found["ci_low"] < found["value"] - found["incumbent"] < found["ci_high"] < 0
    new, old = frame.new == frame.y_true, frame.old == frame.y_true
    examples = list(frame.key[old & ~new][:10])
    assert answer["flips"] == {
        "fixed": (new & ~old).sum(),
        "broken": (old & ~new).sum(),
        "examples": examples,
    }
    comment = answer.render("markdown").decode()
    parts = ["Fail:", 'country is "br" and device is "tablet"', "fixes", examples[0], "Checks, worst first"]
    assert (places := [comment.index(part) for part in parts]) == sorted(places)


def test_p_values_equal_the_sign_test_and_holm():
    frame = release()
    alone = [[{"by": by, "value": value} for value in sorted(set(frame[by]))] for by in MODELS["group_by"]]
    slices = [*([each] for each in alone[0] + alone[1]), *map(list, itertools.product(*alone))]
    p_values = []
    for truth, where in itertools.product([True, False], slices):
        flips = frame[inside(frame, where) & (frame.y_true == truth) & (frame.new != frame.old)]
        p_values.append(stats.binomtest(sum(flips.old == truth), len(flips), alternative="greater").pvalue)
    answer, expected = gate(frame), multipletests(p_values, method="holm")[1][slices.index(FAULT)]
    assert answer["slices_tried"] == len(p_values)
    assert answer["regressions"][0]["p_adjusted"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_regression_within_the_margin_is_listed_and_blocks_nothing():
    answer = gate(release(), check={"margin": 0.1})
    assert (answer["verdict"], answer["regressions"][0]["where"]) == ("pass", FAULT)


def test_a_model_that_is_better_everywhere_passes_however_small_the_slices():
    answer = gate(release(2000, broken=0.01), features=["age"])
    assert (answer["verdict"], answer["regressions"]) == ("pass", [])


@pytest.mark.parametrize(
    "check",
    [{"metric": "fnr"}, {"metric": "f1"}, {"by": "device"}, {"label": "1", "task": "multiclass"}],
    ids=str,
)
def test_any_check_with_a_margin_can_search(check):
    check = dict(check)
    answer = gate(release(12_000, broken=0.5), task=check.pop("task", "binary"), check=check)
    assert (answer["checks"][0]["verdict"], answer["checks"][0]["where"]) == ("fail", FAULT)


def payments():
    """Both models miss half of the frauds. In one place the new one misses the large ones instead."""
    frame = release(12_000).assign(large=lambda f: f.index % 2 == 0)
    fault, frame["amount"] = inside(frame, FAULT), np.where(frame.large, 100, 10)
    # On the other devices of that country, and in the other countries on that device, it makes up for that.
    beside = (frame.country == "br") ^ (frame.device == "tablet")
    old = frame.y_true & (frame.large ^ beside)
    return frame.assign(old=old, new=frame.y_true & (old ^ (fault | beside)))


def test_a_search_on_cost_finds_a_slice_with_the_same_recall_and_shows_its_figures():
    frame = payments()
    answer = gate(frame, row_cost="amount", check={"metric": "cost", "margin": 0.5})
    (check,), rows = answer["checks"], frame[inside(frame, FAULT)]
    new, old = ((rows.amount * (rows[name] != rows.y_true)).mean() for name in ("new", "old"))
    assert (check["verdict"], check["where"], answer["regressions"]) == ("fail", FAULT, [])
    assert (check["candidate"], check["incumbent"]) == pytest.approx((new, old))
    assert 0.5 < check["ci_low"] < new - old < check["ci_high"]
    (line,) = (each for each in answer.render("markdown").decode().splitlines() if "| at most 0.5" in each)
    assert 'where country is "br" and device is "tablet"' in line
    assert f"{new - old:+.2f}"[:-1] in line


@pytest.mark.parametrize(
    ("metric", "peer", "scale"),
    [
        ("roc_auc", metrics.roc_auc_score, special.expit),
        ("roc_auc", metrics.roc_auc_score, np.asarray),
        ("average_precision", metrics.average_precision_score, special.expit),
        ("log_loss", metrics.log_loss, special.expit),
    ],
)
def test_a_search_on_scores_finds_a_slice_in_which_no_row_flips(metric, peer, scale):
    frame, random = release(12_000), np.random.default_rng(1)
    fault, old = inside(frame, FAULT), 2 * frame.y_true - 1 + random.normal(size=12_000)
    # There, the surest answers become the least sure, on the same side of the threshold.
    frame = frame.assign(old=scale(old), new=scale(np.where(fault, np.sign(old) * 5 - old, old)))
    models = {"candidate": {"y_score": "new"}, "incumbent": {"y_score": "old"}}
    (check,), rows = gate(frame, **models, check={"metric": metric, "margin": 0.1})["checks"], frame[fault]
    assert (check["verdict"], check["where"]) == ("fail", FAULT)
    assert check["difference"] == pytest.approx(peer(rows.y_true, rows.new) - peer(rows.y_true, rows.old))


@pytest.mark.parametrize("metric", ["recall", "f1", "cost"])
def test_a_search_that_passes_claims_only_that_nothing_was_shown(metric):
    answer = gate(release(2000, broken=0.01), features=["age"], check={"metric": metric})
    assert answer["verdict"] == "pass"
    assert "did not show any slice to be worse" in answer["checks"][0]["message"]
    assert "every slice" not in answer.render("markdown").decode()


@pytest.mark.parametrize("details", [{}, {"sample_weight": "age"}, {"cluster_id": "user"}], ids=str)
def test_row_order_and_count_change_nothing(details):
    frame = release(5000, broken=0.5).assign(n=lambda f: 1 + f.age // 60, user=lambda f: f.index // 2)
    counted = gate(frame, count="n", **details)
    repeated = gate(frame.loc[frame.index.repeat(frame.n)].sample(frac=1, random_state=0), **details)
    assert counted["regressions"] == repeated["regressions"] != []
    assert counted["flips"]["broken"] == repeated["flips"]["broken"]


def test_one_broken_cluster_or_one_heavy_row_is_no_regression():
    rows = {"task": "graded", "groups": {"topic": ["a"] * 50 + ["b"] * 50}}
    rows |= {"models": [{"correct": [0] * 25 + [1] * 75}, {"correct": [1] * 100}]}
    assert scoreline.compare(**rows)["changes"][0]["regressions"]
    for details in {"cluster_id": np.arange(100) // 25}, {"sample_weight": [1000] + [1] * 99}:
        assert scoreline.compare(**rows, **details)["changes"][0]["regressions"] == []


def test_a_comparison_has_the_changes_and_each_slices_difference():
    frame = release(6000, broken=0.5)
    models = [{"name": name, "y_pred": name} for name in ("new", "old")]
    answer = scoreline.compare(frame, models=models, group_by=MODELS["group_by"])
    (changes,) = answer["changes"]
    assert (changes["a"], changes["b"], changes["regressions"][0]["where"]) == ("new", "old", FAULT)
    gain = (frame.new == frame.y_true).astype(int) - (frame.old == frame.y_true)
    expected = [mean for by in MODELS["group_by"] for mean in gain.groupby(frame[by]).mean()]
    assert [each["difference"] for each in changes["slices"]] == pytest.approx(expected)
    assert "Difference by country: new minus old" in answer.render("markdown").decode()


def test_the_command_the_server_and_python_agree(tmp_path):
    frame = release(3000, broken=0.6).astype({"y_true": int, "new": int, "old": int})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags = "--candidate-pred new --incumbent-pred old --group-by country --group-by device --features age"
    flags += " --id key --margin recall=0.02 --search --format json"
    done, columns = command("gate", tmp_path / "rows.csv", *flags.split()), frame.to_dict("list")
    request = {
        "y_true": columns["y_true"],
        "id": columns["key"],
        "candidate": {"y_pred": columns["new"]},
        "incumbent": {"y_pred": columns["old"]},
        "groups": {by: columns[by] for by in MODELS["group_by"]},
        "features": {"age": columns["age"]},
        "checks": [{"metric": "recall", "margin": 0.02, "search": True}],
    }
    assert done.code == 3
    assert done.json == client().post("/v1/binary/gate", json=request).json()
    assert done.json == gate(frame, id="key", features=["age"]).to_dict()


def test_a_models_own_output_is_not_searched():
    answer = gate(release(3000, broken=0), group_by=["new"])
    assert (answer["regressions"], codes(answer)) == ([], ["output_not_searched"])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"checks": [{"metric": "recall", "min": 0.5, "search": True}]}, "search"),
        ({"checks": [{"metric": "recall", "margin": 0.1, "search": True}]}, "search"),
        (
            {"checks": [{"metric": "recall", "min": 0.5}], "incumbent": None, "features": {"x": [1]}},
            "features",
        ),
    ],
)
def test_a_search_that_could_find_nothing_is_refused(fields, field):
    rows = {"y_true": [1], "candidate": {"y_pred": [1]}, "incumbent": {"y_pred": [1]}}
    assert refused("/v1/binary/gate", rows | fields)["loc"][-1] == field


def test_a_search_that_fails_a_check_on_slices_is_shown_beside_them():
    answer = gate(release(12_000, broken=0.5), check={"by": "device"})
    comment = answer.render("markdown").decode()
    assert 'where device is "tablet"' in comment
    assert "is missing" not in comment


@pytest.mark.parametrize("kind", ["plain", "tied", "counted", "multiclass"])
def test_each_slice_of_a_comparison_is_that_of_its_rows_alone(kind):
    random = np.random.default_rng(3)
    # Some slices lack a class, or have one row of it.
    site = np.repeat(np.arange(12), [1, 2, 2, 3, 3, 4, 4, 5, 8, 30, 100, 238])
    frame = pd.DataFrame({"site": random.permutation(site), "y_true": random.integers(0, 2, 400)})
    for name in "new", "old":
        frame[name] = (0.3 * frame.y_true + 0.7 * random.random(400)).round(1 if kind == "tied" else 9)
    frame["n"] = random.integers(1, 4, 400) if kind == "counted" else 1
    output, options = "y_score", {"metrics": ["accuracy", "recall", "fpr", "roc_auc"]}
    if kind == "multiclass":
        frame[["new", "old"]] = random.integers(0, 3, (400, 2))
        output, options = "y_pred", {"task": "multiclass", "labels": [0, 1, 2]}
    options |= {"models": [{output: "new"}, {output: "old"}], "count": "n"}
    slices = scoreline.compare(frame, group_by=["site"], **options)["changes"][0]["slices"]
    alone = [
        pair for _, rows in frame.groupby("site") for pair in scoreline.compare(rows, **options)["pairs"]
    ]
    found, expected = (pd.DataFrame(each)[["difference", "ci_low", "ci_high"]] for each in (slices, alone))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-12)


def test_with_a_hand_off_flips_and_regressions_agree_with_accuracy():
    # Each language has 80 right answers and 20 wrong ones. The old model answers 50 of the right ones. The
    # new one answers every row in English, and none in Spanish.
    rows = {"task": "multiclass", "y_true": [0, 0, 1] * 2, "count": [50, 30, 20] * 2, "min_confidence": 0.6}
    new, old = ({"y_pred": [0] * 6, "confidence": each} for each in ([1] * 3 + [0.5] * 3, [1, 0.5, 0.5] * 2))
    rows |= {"groups": {"lang": ["en"] * 3 + ["es"] * 3}, "candidate": new, "incumbent": old}
    answer = scoreline.gate(**rows, checks=[{"metric": "accuracy", "margin": 0.02}])
    (found,) = answer["regressions"]
    assert (found["where"][0]["value"], found["incumbent"], found["value"]) == ("es", 0.5, 0)
    assert (answer["flips"]["fixed"], answer["flips"]["broken"]) == (30, 50)
    assert answer["checks"][0]["difference"] == pytest.approx((30 - 50) / 200)


def test_finding_no_regression_names_the_metrics_that_were_searched():
    models = [{"name": name, "y_pred": name} for name in ("new", "old")]
    answer = scoreline.compare(payments(), models=models, group_by=MODELS["group_by"], row_cost="amount")
    assert answer["changes"][0]["metrics_searched"] == ["recall", "specificity"]
    assert "A search of recall (sensitivity) and specificity found no" in answer.render("markdown").decode()


def test_a_gate_does_not_deny_what_its_check_has_shown():
    # With 7 rows broken and none fixed, p is 1 / 128. That is under 0.05 for 4 tests, but not for 8.
    rows = {"y_true": [1, 1, 0] * 4, "count": [7, 3, 1] * 4, "groups": {"g": np.arange(12) // 3}}
    new, old = [0, 1, 0] + [1, 1, 0] * 3, [1, 1, 1] + [1, 0, 1] * 3
    rows |= {"candidate": {"y_pred": new}, "incumbent": {"y_pred": old}}
    answer = scoreline.gate(**rows, checks=[{"metric": "recall", "margin": 0, "search": True}])
    assert (answer["verdict"], answer["regressions"]) == ("fail", [])
    assert "A search of specificity found no slice" in answer.render("markdown").decode()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_sentence_does_not_count_the_flips_of_a_sample(is_weighted):
    # The new model's 40 false alarms were all checked, but only 10 of the old one's 1,000.
    rows = {"y_true": [0, 0, None, 1], "count": [40, 10, 990, 50], "missing": "estimate"}
    rows |= {"missing": "drop", "sample_weight": [1, 100, 1, 1]} if is_weighted else {}
    models = [{"name": "new", "y_pred": [1, 0, 0, 1]}, {"name": "old", "y_pred": [0, 1, 1, 1]}]
    text = scoreline.compare(**rows, models=models).render("text").decode()
    assert '"new" is better than "old"' in text
    assert 'To see what "new" breaks, look at row 0' in text
    assert "and breaks" not in text


def test_of_three_models_the_flips_are_told_of_the_two_best():
    # Each is right on the first so many of 100 rows.
    right = {"rules": 50, "logit": 70, "xgb": 90}
    models = [{"name": name, "correct": np.arange(100) < rows} for name, rows in right.items()]
    text = scoreline.compare(task="graded", models=models).render("text").decode()
    assert 'Compared with "xgb", "logit" fixes 0 rows and breaks 20' in text


def test_a_comparison_with_a_hand_off_shows_coverage_and_the_accuracy_of_the_answers():
    model = {"y_pred": [0, 0, 0], "confidence": [0.9, 0.9, 0.5]}
    rows = {"task": "multiclass", "y_true": [0, 1, 2], "count": [60, 20, 20]}
    answer = scoreline.compare(**rows, models=[model | {"min_confidence": 0.6}, model])
    text = answer.render("markdown").decode()
    assert re.search(r"\| Coverage \| 0\.800 .*\| 1\.000 ", text)
    assert re.search(r"\| [^|]*ccuracy[^|]* \| 0\.750 .*\| 0\.600 ", text)
