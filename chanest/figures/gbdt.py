"""The second paper's figure 8: predicted beside true azimuths, and the RMSE of each predictor."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from chanest.figures.style import COLOURS, new_figure, save_figure, styled
from chanest.figures.tracks import LABELS
from chanest.tracking.gbdt.evaluation import PREDICTORS, SPLITS, Evaluation, Rmse

_NAMES = {"gbdt": "GBDT", "nearest": "Nearest neighbour", "mean": "Training mean"}
_SHOWN_CLUSTERS = 3


@styled
def save_gbdt_figures(evaluation: Evaluation, folder: Path, name: str, others: Mapping[str, Rmse]) -> None:
    """The RMSE of `others` is drawn under their keys, beside this route's under `name`."""
    save_figure(prediction_figure(evaluation), folder / "predictions")
    save_figure(rmse_figure([(name, evaluation.rmse()), *others.items()]), folder / "rmse")


def prediction_figure(evaluation: Evaluation) -> Figure:
    """The strongest clusters' azimuth along the route, and its prediction in the held-out snapshots."""
    examples = evaluation.examples
    name = list(examples.targets)[:2][-1]
    factor = 1e9 if name == "delay_s" else 1.0
    targets = examples.targets[name][:, :_SHOWN_CLUSTERS] * factor
    figure = new_figure(8.0, 1.2 + 1.6 * targets.shape[1])
    panels = figure.subplots(targets.shape[1], len(SPLITS), sharex=True, sharey="row", squeeze=False)
    for column, split in zip(panels.T, SPLITS, strict=True):
        held_out, predicted = evaluation.held_out[split], evaluation.predictions[split]["gbdt"][name] * factor
        for rank, axes in enumerate(column):
            axes.scatter(examples.snapshots, targets[:, rank], 12, COLOURS[5], lw=0, rasterized=True)
            shown = held_out & np.isfinite(targets[:, rank])
            axes.scatter(
                examples.snapshots[shown],
                predicted[shown[held_out], rank],
                4,
                "#8B2500",
                lw=0,
                rasterized=True,
            )
        column[0].set_title(f"{split.capitalize()} split")
        column[-1].set_xlabel("Snapshot")
    for rank, axes in enumerate(panels[:, 0], start=1):
        axes.set_ylabel(f"{LABELS[name]}, cluster {rank}")
    names = [f"Target, from {examples.source}", "GBDT, on held-out snapshots"]
    figure.legend(panels[0, 0].collections, names, loc="outside upper center", ncols=2, markerscale=2)
    return figure


def rmse_figure(routes: Sequence[tuple[str, Rmse]]) -> Figure:
    """A panel for each quantity of the first route. It holds every route that has it, by name if several."""
    quantities = list(routes[0][1]["blocked"]["gbdt"])
    is_alone = len(routes) == 1
    if is_alone:
        figure, grid = new_figure(max(2.7 * len(quantities), 4.5), 3.2), (1, len(quantities))
    else:
        figure, grid = new_figure(8.0, 0.6 + 2.1 * len(quantities)), (len(quantities), 1)
    for axes, name in zip(figure.subplots(*grid, squeeze=False).flat, quantities, strict=True):
        groups = [
            (f"{split.capitalize()} split" + ("" if is_alone else f"\n{route[:24]}"), rmse[split])
            for split in SPLITS
            for route, rmse in routes
            if name in rmse[split]["gbdt"]
        ]
        for index, predictor in enumerate(PREDICTORS):
            errors = [rmse[predictor][name] * (1e9 if name == "delay_s" else 1.0) for _, rmse in groups]
            places = np.arange(len(groups)) + 0.29 * (index - 1)
            bars = axes.bar(places, errors, 0.27, hatch=("", "//", "..")[index], label=_NAMES[predictor])
            axes.bar_label(
                bars, [f"{error:.3g}" if error >= 0.1 else f"{error:.2f}" for error in errors], fontsize=7
            )
        axes.set_xticks(range(len(groups)), [label for label, _ in groups])
        axes.set_ylabel(f"RMSE of {LABELS[name].replace('Delay', 'delay')}")
        axes.grid(False, axis="x")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
