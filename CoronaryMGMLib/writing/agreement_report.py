"""The table and the page that `coronary-mgm agreement` writes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..study.agreement import Agreement, NumericAgreement
from ..study.statistics import Estimate
from .charts import Chart
from .templates import render_template

AGREEMENT_COLUMNS = (
    "measure", "unit", "pairs", "statistic", "value", "ci_lower", "ci_upper", "observed_agreement",
    "bias", "lower_limit", "upper_limit",
)  # fmt: skip


def _round_estimate(estimate: Estimate | None) -> list[float | None]:
    return [round(value, 3) for value in estimate] if estimate else [None] * 3


def list_agreement_rows(agreement: Agreement) -> Iterator[list[Any]]:
    """Yield the values of `AGREEMENT_COLUMNS`. Differences are first minus second reader."""
    for item in agreement.categorical:
        observed = None if item.observed is None else round(item.observed, 3)
        values = [*_round_estimate(item.kappa), observed, None, None, None]
        yield [item.title, item.unit, len(item.pairs), "kappa", *values]
    for measure in agreement.numeric:
        values = [*_round_estimate(measure.icc), None, *_round_estimate(measure.limits)]
        yield [measure.title, measure.unit, len(measure.pairs), "ICC", *values]


def format_estimate(estimate: Estimate | None) -> str:
    if not estimate:
        return "undefined"
    return f"{estimate.value:.2f} ({estimate.lower:.2f} to {estimate.upper:.2f})"


def plot_bland_altman(measure: NumericAgreement) -> Chart | None:
    if not (limits := measure.limits):
        return None
    first, second = np.transpose(measure.pairs)
    points = np.c_[(first + second) / 2, first - second]
    extremes = np.r_[points, [(points[0, 0], value) for value in (0, *limits)]]
    lower, upper = extremes.min(0), extremes.max(0)
    margin = np.where(upper > lower, 0.1 * (upper - lower), 1)
    lower, upper = lower - margin, upper + margin
    chart = Chart(lower, upper, "mean of both readings", (400, 200))
    for style, value in zip(("solid", "dashed", "dashed"), limits, strict=True):
        chart.add_path(style, chart.project([(lower[0], value), (upper[0], value)]))
    chart.dots = chart.project(points).round().astype(int).tolist()
    return chart


def render_agreement_page(agreement: Agreement) -> bytes:
    return render_template(
        "agreement.html",
        title="Agreement: {} and {}".format(*agreement.readers),
        agreement=agreement,
        plots=[(x, chart) for x in agreement.numeric if (chart := plot_bland_altman(x))],
        format_estimate=format_estimate,
    )
