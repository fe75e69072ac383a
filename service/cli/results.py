"""A job's result as people read it. A kind without a summary of its own shows all its fields."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from service.cli.terminal import say, say_fields, say_nmse, say_table

if TYPE_CHECKING:
    from chanest.client import Job

Fields = dict[str, Any]


def say_result(job: "Job") -> None:
    result = job.result or {}
    if summary := _SUMMARIES.get(job.kind):
        summary(job.spec, result)
        say_fields({name: result.get(name) for name in ("warnings", "notes")})
    else:
        say_fields(result)


def _fit(spec: Fields, result: Fields) -> None:
    say(f"Fitted {result['model']} on {spec['dataset']}:")
    say_fields({k: v for k, v in result.items() if k != "model" and not isinstance(v, list | dict)}, "  ")
    say(f"On the {'pilots' if 'gain_db' in result else 'channels'} that the fit held out:")
    say_nmse(result["held_out"], "  ")


def _sweep(spec: Fields, result: Fields) -> None:
    say(f"On {result['samples']:,} channels of {spec['dataset']}:")
    say_fields(result.get("conditions", {}), "  ")
    say_nmse(result["rows"], "  ")
    if spec.get("modulation"):
        rows = result["rows"]
        perfect = [
            row | {"label": "perfect knowledge", "bit_information": row["perfect_bit_information"]}
            for row in rows
            if row["label"] == rows[0]["label"]
        ]
        table: dict[str, Fields] = {}
        for row in [*rows, *perfect]:
            cells = table.setdefault(row["label"], {"information per bit": row["label"]})
            cells[f"{row['snr_db']:g} dB"] = f"{row['bit_information']:.3f}"
        say_table(list(table.values()), "  ")


def _fit_gbdt(spec: Fields, result: Fields) -> None:
    say(f"Fitted {result['model']} on {spec['dataset']}. RMSE:")
    rows = [
        {"split": split, "predictor": predictor, **errors}
        for split, predictors in result["rmse"].items()
        for predictor, errors in predictors.items()
    ]
    say_table(rows, "  ")


_SUMMARIES: dict[str, Callable[[Fields, Fields], None]] = {
    "fit": _fit,
    "fit-gbdt": _fit_gbdt,
    "sweep": _sweep,
}
