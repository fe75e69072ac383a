"""Extracts the paths of many snapshots.

After a survey each is independent, so a route can be cut into parts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from chanest.checkpoint import NO_CHECKPOINT, Checkpoint
from chanest.extraction.options import ExtractionOptions
from chanest.extraction.records import path_records
from chanest.extraction.sage import Snapshot
from chanest.extraction.snapshot_rows import snapshot_row
from chanest.extraction.sounder import Sounder
from chanest.extraction.survey import finite_sample, survey
from chanest.paths import PathSet
from chanest.threads import single_threaded_blas
from chanest.types import Array, Progress, ignore_progress


class RouteExtractor:
    """`responses` is (sample[, antenna[, symbol]], subcarrier or tap), and may be a memory map."""

    def __init__(
        self,
        responses: Array,
        sounder: Sounder,
        options: ExtractionOptions,
        check_in: Callable[[], object] = lambda: None,
    ) -> None:
        self._responses, self._options = responses, options
        with single_threaded_blas():
            trial = survey(sounder, responses, options, check_in)
        self.sage, self._surveyed = trial.sage, trial.found

    def snapshot(self, number: int, check_in: Callable[[], object]) -> Snapshot:
        if number in self._surveyed:
            return self._surveyed[number]
        with single_threaded_blas():
            return self.sage.extract(finite_sample(self._responses, number), check_in)

    def stretch(
        self, numbers: range, progress: Progress = ignore_progress, checkpoint: Checkpoint = NO_CHECKPOINT
    ) -> tuple[PathSet, Array]:
        """The paths of these snapshots, and a `snapshot_row` for each."""
        saved, sounder = checkpoint.load(), self.sage.sounder
        paths, rows = ([saved["paths"]], [saved["rows"]]) if saved and "rows" in saved else ([], [])
        for done in range(sum(map(len, rows)), len(numbers)):
            share = done / len(numbers)
            found = self.snapshot(numbers[done], partial(progress, share))
            paths.append(path_records(sounder, found, numbers[done], self._options.step_m))
            rows.append(snapshot_row(sounder, found, numbers[done]))
            checkpoint.offer(lambda: {"paths": np.concatenate(paths), "rows": np.concatenate(rows)})
        progress(1.0)
        return np.concatenate(paths), np.concatenate(rows)
