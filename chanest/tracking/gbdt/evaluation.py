"""How well the trees predict held-out snapshots, beside two predictors that learn nothing.

One antenna's response holds no direction, so predicting an angle from it amounts to recognising the place.
In a random split each test snapshot has a training neighbour centimetres away, which flatters every
predictor. The blocked split holds out whole stretches of the route.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from chanest.tracking.gbdt.model import AZIMUTHS
from chanest.tracking.gbdt.options import GbdtOptions
from chanest.tracking.gbdt.responses import Profiles
from chanest.tracking.gbdt.training import Examples, fit_gbdt
from chanest.types import Array, Progress, Reals, ignore_progress, progress_within

SPLITS = ("blocked", "random")
PREDICTORS = ("gbdt", "nearest", "mean")
_TEST_BLOCKS = 4

Rmse: TypeAlias = dict[str, dict[str, dict[str, float]]]
"""By split, predictor and quantity."""


@dataclass(frozen=True)
class Evaluation:
    examples: Examples
    held_out: dict[str, Array]
    """By split, (snapshot,) of bool."""
    predictions: dict[str, dict[str, dict[str, Reals]]]
    """By split, predictor and quantity, (held-out snapshot, cluster)."""

    def rmse(self, clusters: int | None = None) -> Rmse:
        """Over all held-out snapshots and the first `clusters`, by default all. Azimuth errors wrap."""
        return {
            split: {
                predictor: {
                    name: self._rmse(split, name, values, clusters) for name, values in predicted.items()
                }
                for predictor, predicted in predictors.items()
            }
            for split, predictors in self.predictions.items()
        }

    def _rmse(self, split: str, name: str, predicted: Reals, clusters: int | None) -> float:
        errors = (predicted - self.examples.targets[name][self.held_out[split]])[:, :clusters]
        return float(np.sqrt(np.nanmean(((errors + 180) % 360 - 180 if name in AZIMUTHS else errors) ** 2)))

    def shortfalls(self) -> list[str]:
        """A sentence for each simple predictor that the trees do not beat somewhere."""
        sentences = []
        for split, rmse in self.rmse().items():
            for predictor, called in (("nearest", "nearest neighbour"), ("mean", "training mean")):
                if lost := [name for name, error in rmse["gbdt"].items() if error >= rmse[predictor][name]]:
                    sentences.append(
                        f"On the {split} split the trees do not beat the {called} in {', '.join(lost)}."
                    )
        return sentences

    def rmse_table(self) -> pd.DataFrame:
        rows = [
            {"split": s, "predictor": p, **errors}
            for s, each in self.rmse().items()
            for p, errors in each.items()
        ]
        return pd.DataFrame(rows)

    def prediction_table(self) -> pd.DataFrame:
        """A row for each split, held-out snapshot and cluster, with the target and the three predictions."""
        parts = []
        for split, held_out in self.held_out.items():
            rows, ranks = np.nonzero(np.isfinite(self.examples.targets["delay_s"][held_out]))
            columns = {"snapshot": self.examples.snapshots[held_out][rows], "cluster": ranks + 1}
            for name, targets in self.examples.targets.items():
                columns[name] = targets[held_out][rows, ranks]
                columns |= {f"{p}_{name}": self.predictions[split][p][name][rows, ranks] for p in PREDICTORS}
            parts.append(pd.DataFrame({"split": split, **columns}))
        return pd.concat(parts, ignore_index=True)


def evaluate(
    examples: Examples, options: GbdtOptions, seed: int = 0, progress: Progress = ignore_progress
) -> Evaluation:
    """Fit trees to the training part of each split, and predict the rest."""
    held_out, predictions = splits(len(examples.snapshots), options.test_share, seed), {}
    for index, (split, test) in enumerate(held_out.items()):
        stage = progress_within(progress, index / 2, (index + 1) / 2)
        model = fit_gbdt(examples, options, seed, ~test, progress_within(stage, 0, 0.95))
        means = {name: _mean(name, targets[~test]) for name, targets in examples.targets.items()}
        known = np.isfinite(examples.targets["delay_s"][~test])
        nearest = _nearest(
            examples.profiles[~test], examples.profiles[test], known, progress_within(stage, 0.95, 1)
        )
        predictions[split] = {
            "gbdt": model.predict_profiles(examples.profiles[test]),
            "nearest": {
                name: np.nan_to_num(np.take_along_axis(targets[~test], nearest, axis=0))
                for name, targets in examples.targets.items()
            },
            "mean": {name: np.broadcast_to(mean, nearest.shape) for name, mean in means.items()},
        }
    return Evaluation(examples, held_out, predictions)


def splits(count: int, test_share: float, seed: int) -> dict[str, Array]:
    """By split, which of `count` snapshots are held out: the middle of each quarter, or as many at random."""
    length = max(round(count * test_share / _TEST_BLOCKS), 1)
    starts = np.round((np.arange(_TEST_BLOCKS) + 0.5) * count / _TEST_BLOCKS - length / 2).astype(int)
    blocked = np.isin(np.arange(count), starts[:, None] + np.arange(length))
    return {"blocked": blocked, "random": np.random.default_rng(seed).permutation(blocked)}


def _mean(name: str, targets: Reals) -> Reals:
    """The mean of each cluster's training targets, (cluster,)."""
    if name in AZIMUTHS:
        return np.asarray(np.angle(np.nansum(np.exp(1j * np.radians(targets)), axis=0), deg=True))
    return np.asarray(np.nansum(targets, axis=0) / np.maximum(np.isfinite(targets).sum(axis=0), 1))


def _nearest(training: Profiles, test: Profiles, known: Array, progress: Progress) -> Array:
    """(test snapshot, cluster): the training snapshot with that cluster whose taps are closest in dB."""
    middle = (training.levels_db.mean(axis=0) + training.peak_db.mean()).astype(np.float32)
    references, queries = (each.levels_db + each.peak_db[:, None] - middle for each in (training, test))
    norms, nearest = np.sum(references**2, axis=1), np.empty((len(test), known.shape[1]), int)
    for start in range(0, len(test), 128):
        distances = norms - 2 * queries[start : start + 128] @ references.T
        for rank, has_cluster in enumerate(known.T):
            nearest[start : start + 128, rank] = np.argmin(np.where(has_cluster, distances, np.inf), axis=1)
        progress(start / len(test))
    return nearest
