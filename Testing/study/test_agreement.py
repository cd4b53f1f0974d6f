"""Agreement between readers. The statistics are checked against pingouin and statsmodels."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from CoronaryMGMLib.case.study_session import StudySession
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.result_store import ResultStore
from CoronaryMGMLib.storage.review_status import write_review_status
from CoronaryMGMLib.study.statistics import compute_icc, compute_kappa, compute_limits_of_agreement
from Testing.helpers import read_table, run_cli

from .builders import LEFT, RIGHT, make_labelling, store_labelling


@pytest.mark.parametrize("seed", range(4))
def test_kappa_and_its_interval_match_statsmodels(seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(seed + 2, size=60)
    second = np.where(rng.random(60) < 0.6, first, rng.integers(seed + 2, size=60))
    expected = cohens_kappa(pd.crosstab(first, second).to_numpy())
    actual = compute_kappa(list(zip(first, second, strict=True)))
    assert actual == pytest.approx((expected.kappa, expected.kappa_low, expected.kappa_upp))


@pytest.mark.parametrize(("count", "bias"), [(5, 0), (30, 8), (12, -20)])
def test_the_icc_and_its_interval_match_pingouin(count, bias):
    rng = np.random.default_rng(count)
    pairs = rng.normal(50, 15, (count, 1)) + rng.normal((0, bias), 6, (count, 2))
    ratings = pd.DataFrame(pairs).stack().rename_axis(["lesion", "reader"]).reset_index(name="size")
    expected = pingouin.intraclass_corr(ratings, "lesion", "reader", "size").iloc[1]
    actual = compute_icc(pairs.tolist())
    assert actual.value == pytest.approx(expected["ICC"])
    assert actual[1:] == pytest.approx(expected["CI95"], abs=0.005)  # pingouin rounds them


def test_degenerate_samples_are_undefined_or_perfect():
    assert compute_kappa([("a", "a")] * 3) is compute_kappa([]) is None
    assert compute_icc([(0, 0)] * 5) is compute_icc([(1, 2), (3, 4)]) is None
    assert compute_icc([(1, 1), (2, 2), (4, 4)]) == (1, 1, 1)
    assert np.isfinite(compute_icc([(1, 2), (2, 3), (4, 5)])).all()
    assert compute_limits_of_agreement([(3, 1), (4, 1), (5, 1)]) == pytest.approx((3, 1.04, 4.96))


def store_reading(store, percents, tree=LEFT):
    for index, percent in enumerate(percents):
        for side, labelling in (
            ("l", make_labelling(tree, ("7", 20, percent))),
            ("r", make_labelling(RIGHT)),
        ):
            store_labelling(store, name := f"{side}{index}", labelling, f"s{index}")
            write_review_status(store.path, name, ReviewStatus(store.read_case(name).signature))


def test_the_command_compares_two_readers_on_what_both_have_read(tmp_path, capsys):
    store = ResultStore(tmp_path)
    store_reading(store, [40, 60, 80, 70])
    second = store.get_reader_store("Zoë")
    renamed = {"10" if number == "9" else number: legs for number, legs in LEFT.items()}
    store_reading(second, [52, 64, 76], renamed)
    StudySession(store, "l0", "AB").set_dominance("balanced")
    assert run_cli("agreement", tmp_path) == 0
    assert "main and Zoë: 6 cases, 3 studies" in capsys.readouterr().out
    rows = {row["measure"]: row for row in read_table(tmp_path / "agreement/main_Zoë.csv")}
    actual = [(row["pairs"], row["observed_agreement"]) for row in list(rows.values())[:4]]
    assert actual == [("39", "1.0"), ("39", "0.923"), ("3", "0.667"), ("36", "0.972")]
    stenosis = rows["Diameter stenosis, %"]
    assert float(stenosis["value"]) == round(compute_icc([(40, 52), (60, 64), (80, 76)]).value, 3)
    assert (stenosis["bias"], rows["SYNTAX score"]["bias"]) == ("-4.0", "-1.667")
    assert (tmp_path / "agreement/main_Zoë.html").read_text("utf-8").count("<circle") == 3 * 6

    (edited := tmp_path / "agreement/main_Zoë.csv").write_text("my notes")
    assert run_cli("agreement", tmp_path) == 0
    assert edited.read_text() == "my notes" and edited.with_stem("main_Zoë-2").exists()
    assert run_cli("agreement", tmp_path, "--readers", "ab", "automatic") == 0
    assert "AB and automatic: 8 cases, 4 studies" in capsys.readouterr().out
    assert run_cli("agreement", tmp_path, "--readers", "AB", "main") == 1
    assert run_cli("agreement", tmp_path, "--readers", "AB", "CD") == 1
    assert "no reader 'CD'; expected one of: main, AB, Zoë, automatic" in capsys.readouterr().err
