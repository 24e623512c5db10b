"""The calibration fit against statsmodels, and the decision curve against dcurves."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dcurves import dca
from scipy import stats
from scipy.special import expit, logit

import scoreline
from tests.commands import command
from tests.helpers import assert_close, codes, post, refused

BOTH = ["calibration_fit", "decision_curve"]


def rows(seed, size=400, slope=0.7):
    rng = np.random.default_rng(seed)
    scores = expit(rng.normal(-1, 1.5, size)).round(2).clip(0.01, 0.99)
    return (rng.random(size) < expit(0.3 + slope * logit(scores))).astype(int), scores, rng


def extras(truth, scores, **more):
    report = scoreline.score(y_true=truth, y_score=scores, extras=BOTH, **more).to_dict()
    return {name: report[name] for name in BOTH}


def models(truth, scores, **more):
    family, logits = sm.families.Binomial(), logit(scores)
    return {
        "slope": sm.GLM(truth, sm.add_constant(logits), family, **more),
        "intercept": sm.GLM(truth, np.ones(len(truth)), family, offset=logits, **more),
    }


def ends(fitted):
    return [fitted["value"], fitted["ci_low"], fitted["ci_high"]]


@pytest.mark.parametrize(("seed", "size", "slope"), [(0, 400, 0.7), (1, 30, 1), (2, 500, -1), (3, 900, 8)])
def test_the_fit_equals_statsmodels(seed, size, slope):
    truth, scores, _ = rows(seed, size, slope)
    fit = extras(truth, scores, confidence_level=0.9)["calibration_fit"]
    for name, model in models(truth, scores).items():
        result = model.fit(tol=1e-13)
        assert ends(fit[name]) == pytest.approx([result.params[-1], *result.conf_int(0.1)[-1]], rel=1e-6)
        assert fit[name]["method"] == "wald"


def test_uneven_weights_get_the_sandwich_interval():
    truth, scores, rng = rows(4)
    weights = rng.uniform(0.2, 5, len(truth))
    fit = extras(truth, scores, sample_weight=weights * 1e40)["calibration_fit"]
    for name, model in models(truth, scores, var_weights=weights).items():
        result = model.fit(tol=1e-13, cov_type="HC0")
        assert ends(fit[name]) == pytest.approx([result.params[-1], *result.conf_int()[-1]], rel=1e-6)
        assert fit[name]["method"] == "sandwich"


def test_counts_are_repeated_rows_and_neither_order_nor_even_weights_matter():
    truth, scores, rng = rows(5)
    count, weights = rng.integers(0, 4, len(truth)), rng.uniform(1, 2, len(truth))
    index = rng.permutation(np.repeat(np.arange(len(truth)), count))
    assert extras(truth, scores, count=count, sample_weight=weights) == extras(
        truth[index], scores[index], sample_weight=weights[index]
    )
    assert_close(extras(truth, scores, sample_weight=[3] * len(truth)), extras(truth, scores))


def test_copies_of_a_row_in_one_cluster_add_no_evidence():
    truth, scores, _ = rows(6, 2000)
    truth, scores, cluster = (np.repeat(column, 4) for column in (truth, scores, np.arange(2000)))
    fit = extras(truth, scores, cluster_id=cluster)["calibration_fit"]
    for name, model in models(truth, scores).items():
        result = model.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": cluster})
        half = fit[name]["ci_high"] - fit[name]["value"]
        assert fit[name]["value"] == pytest.approx(result.params[-1])
        # Ours counts effective clusters, which are fewer.
        assert 1 <= half / (stats.norm.ppf(0.975) * result.bse[-1]) < 1.01
        assert fit[name]["method"] == "clustered"


def test_scores_far_out_in_the_tails_solve_the_likelihood_equations():
    truth, scores = np.array([1, 0, 1, 0, 1, 0]), np.array([1e-300, 1e-200, 0.3, 0.6, 1 - 1e-16, 1e-5])
    fit = extras(truth, scores)["calibration_fit"]
    assert expit(fit["intercept"]["value"] + logit(scores)).sum() == pytest.approx(3)
    assert fit["slope"]["value"] == pytest.approx(models(truth, scores)["slope"].fit().params[1], rel=1e-5)


@pytest.mark.parametrize(
    ("truth", "scores", "reason", "has_intercept"),
    [
        ([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.8], "separation", True),
        ([1, 1, 0, 0], [0.1, 0.5, 0.5, 0.8], "separation", True),
        ([0, 1, 1, 1], [0.5] * 4, "constant_score", True),
        ([0, 1, 0, 1], [0, 0.2, 0.7, 0.8], "score_of_0_or_1", False),
        ([0, 1, 0, 1], [0.1, 0.2, 0.7, 1], "score_of_0_or_1", False),
        ([0, 0], [0.1, 0.2], "no_actual_positives", False),
        ([1, 1], [0.1, 0.2], "no_actual_negatives", False),
        ([0, 1, 0, 1], [-1, 0.2, 0.7, 3], "not_probabilities", False),
    ],
)
def test_a_fit_that_does_not_exist_is_null_with_its_reason(truth, scores, reason, has_intercept):
    fit = extras(truth, scores)["calibration_fit"]
    assert fit["slope"] is None
    assert (fit["intercept"] is not None) == has_intercept
    lacking = ["slope"] + ["intercept"] * (not has_intercept)
    lacking += ["observed_to_expected"] * (not has_intercept and reason != "score_of_0_or_1")
    assert fit["undefined"] == dict.fromkeys(lacking, reason)


def test_the_ratio_of_observed_to_expected():
    # 30 positives where 40 are expected. The variance of the logarithm is 1/30 - 1/100.
    fit = extras([1, 0, 1, 0], [0.8, 0.8, 0, 0], count=[25, 25, 5, 45])["calibration_fit"]
    factor = np.exp(1.959964 * np.sqrt(1 / 30 - 1 / 100))
    assert ends(fit["observed_to_expected"]) == pytest.approx([0.75, 0.75 / factor, 0.75 * factor])
    assert extras([1, 0], [0, 0])["calibration_fit"]["undefined"]["observed_to_expected"] == "not_computable"


@pytest.mark.parametrize("sites_are_clusters", [False, True])
def test_each_slice_has_the_fit_of_its_own_rows_and_a_forest_plot(sites_are_clusters):
    truth, scores, rng = rows(8)
    site = rng.choice(["a", "b", "c"], len(truth))
    truth[site == "c"] = 0
    more = {"cluster_id": site} if sites_are_clusters else {}
    report = scoreline.score(y_true=truth, y_score=scores, groups={"site": site}, extras=BOTH, **more)
    for each in report["slices"]:
        own = site == each["value"]
        assert_close(each["calibration_fit"], extras(truth[own], scores[own])["calibration_fit"])
    plots = {plot.title: plot for plot in report._outcome("text").document.pictures}
    drawn = {bar.name: bar.value for bar in plots["Observed/expected ratio by site, worst first"].bars}
    assert drawn == pytest.approx({x: truth[site == x].sum() / scores[site == x].sum() for x in "ab"})
    assert "Calibration fit by site" in repr(report)


def test_the_decision_curve_equals_dcurves_also_for_float32():
    truth, scores, _ = rows(7)
    thresholds = [step / 100 for step in range(1, 100)]
    table = dca(pd.DataFrame({"y": truth, "p": scores}), "y", ["p"], thresholds)
    curve = extras(truth, scores)["decision_curve"]
    assert [row["threshold"] for row in curve] == thresholds
    for field, model in ("net_benefit", "p"), ("treat_all", "all"):
        assert [row[field] for row in curve] == pytest.approx(
            table[table.model == model].net_benefit.tolist()
        )
    assert extras(truth, scores.astype(np.float32))["decision_curve"] == curve


def test_extras_are_empty_unless_asked_for_and_never_ignored(tmp_path):
    body = {"y_true": [0, 1, 0, 1], "y_score": [0.1, 0.2, 0.7, 0.8]}
    plain, asked = post("/v1/binary", body), body | {"extras": BOTH}
    assert (plain["calibration_fit"], plain["decision_curve"]) == (None, [])
    assert "no_decision_curve" in codes(post("/v1/binary", asked | {"y_score": [0, 1, 2, 3]}))
    assert "extras_not_reweighted" in codes(post("/v1/binary", asked | {"target_prevalence": 0.1}))
    assert len(post("/v1/binary/threshold", asked | {"objective": "f1"})["report"]["decision_curve"]) == 99
    labels = {"y_true": [0, 1], "y_pred": [0, 1], "extras": BOTH}
    gate = {"y_true": [0, 1], "candidate": {"y_score": [0, 1]}, "checks": [{"metric": "recall", "min": 0.5}]}
    for path, request in [
        ("/v1/binary", labels),
        ("/v1/multiclass", labels),
        ("/v1/binary/summarize", asked),
        ("/v1/binary/gate", gate | {"extras": BOTH}),
        ("/v1/binary/merge", {"summaries": [post("/v1/binary/summarize", body)], "extras": BOTH}),
    ]:
        assert refused(path, request)["loc"] == ["body", "extras"]
    pd.DataFrame(body).to_csv(path := tmp_path / "rows.csv")
    done = command("score", path, "--extras", "decision_curve", "--exact-rows", 2)
    assert "--extras needs all rows in memory" in done.err


@pytest.mark.parametrize("ending", ["txt", "md", "html", "svg"])
def test_documents_show_the_extras(tmp_path, ending):
    truth, scores, _ = rows(0)
    scoreline.score(y_true=truth, y_score=scores, extras=BOTH).save(path := tmp_path / f"report.{ending}")
    text = path.read_text().lower()
    assert "net benefit" in text
    assert ending == "svg" or "slope" in text
