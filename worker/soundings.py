"""A sounding whose upload left out snapshots: the rest keep their numbers."""

from chanest.formats.indices import from_ranges
from chanest.paths import PathSet, has_field
from chanest.types import Array
from models_store.tables import Dataset


def renumber(paths: PathSet, snapshots: Array, dataset: Dataset, step_m: float | None) -> None:
    """Give the paths and the table of snapshots the numbers and the distances of the uploaded file."""
    if "sample_numbers" in dataset.info:
        numbers = from_ranges(dataset.info["sample_numbers"])
        paths["snapshot"], snapshots["snapshot"] = numbers[paths["snapshot"]], numbers[snapshots["snapshot"]]
        if step_m and has_field(paths, "distance_m"):
            paths["distance_m"] = paths["snapshot"] * step_m
