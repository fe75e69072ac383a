"""The figure of a mismatch check: the scores beside the held-out ones, and their course along the dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chanest.figures.style import new_figure, save_figure, series_style, styled
from chanest.figures.sweep import column


@styled
def save_mismatch_figure(result: Mapping[str, Any], folder: Path) -> None:
    figure = new_figure(8.0, 3.5)
    scores, course = figure.subplots(1, 2)
    quantiles, sections = result["quantiles"][1:-1], result["sections"]
    for index, (key, label) in enumerate(
        (("held_out_score", "held-out channels"), ("score", "this dataset"))
    ):
        style = series_style(index) | {"markevery": 10}
        scores.plot(column(quantiles, key), column(quantiles, "level"), label=label, **style)
    scores.set(xlabel="Log-likelihood (nats per entry)", ylabel="Share of samples below", ylim=(0, 1))
    scores.legend(loc="upper left")

    middles = (column(sections, "first_row") + column(sections, "last_row")) / 2
    course.axhline(0.5, color=series_style(0)["color"], linewidth=1)
    course.plot(middles, column(sections, "median_rank"), **series_style(1))
    course.set(xlabel="Row of the dataset", ylabel="Median rank among held-out scores", ylim=(-0.03, 1.03))
    figure.suptitle(
        f"{result['verdict'].replace('-', ' ').capitalize()} at {result['snr_db']:.0f} dB SNR: distance "
        f"{result['distance']:.2f} (threshold {result['distance_threshold']:.2f}), outliers "
        f"{result['outlier_share']:.0%} (threshold {result['outlier_threshold']:.0%})",
        fontsize=10,
    )
    save_figure(figure, folder / "mismatch")
