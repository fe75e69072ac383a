"""What /docs says of estimates. The routes read and write arrays themselves, so nothing validates with it."""

from typing import Any

from chanest.answers import MEASUREMENTS
from service.bodies import Json, openapi_content

_QUERY_OPTIONS = {
    "noise_variance": "σ² per complex entry, in the units of y. The body may hold one per sample "
    "or subcarrier, or (sample, subcarrier).",
    "snr_db": "Instead: σ² = P / 10^(snr/10), with P the training power. With neither, σ² is estimated.",
    "method": "One of the model's `methods`. The default, its own, adapts to each sample. `plain-gmm` is "
    "the paper's formula on a narrowband mixture. Baselines: `sample-lmmse`, `omp` and `ls`; for wideband "
    "also `smoother`, `separable-lmmse`, `subband-gmm` and, on a small band, `joint-lmmse`.",
    "include": "Any of `error_variance`, `responsibilities`, `noise_covariance`, `measurements` and `llr`, "
    "comma-separated. `measurements` need both spacings, from the model or the request.",
    "observed": "Zero-based indices of the antennas that y holds, comma-separated.",
    "observed_subcarriers": "Zero-based indices of the subcarriers that y holds, comma-separated.",
    "observed_symbols": "Zero-based indices of the symbols that y holds, comma-separated.",
    "symbols": "How many symbols, from zero, h covers. Those after the last observed are predictions.",
    "first_subcarrier": "With `pilots`: where y starts in the model's band, 0 by default.",
    "subcarrier_spacing_hz": "That of y, where it differs from the model's.",
    "symbol_interval_s": "That of y, with the cyclic prefix, where it differs from the model's.",
    "bundle_subcarriers": "The precoder may change after so many subcarriers.",
    "modulation": "`qpsk`, `16qam`, `64qam` or `256qam`, for all layers or, comma-separated, for each. The "
    "estimate then uses the data symbols.",
}
_ARRAY_OPTIONS = {
    "array": "Rows x columns of a planar array: `4x4`. Left out, the array's shape is unknown.",
    "antennas": "How many there are. By default, as many as y has.",
    "antenna_order": "`row-major`, or `column-major` as Sionna and MATLAB list an array.",
    "polarizations": "2 if the antennas are two panels, one for each polarisation.",
    "terminal_antennas": "Antennas at the link's other end. The panels repeat for each.",
    "row_spacing_wavelengths": "From one row to the next, 0.5 by default.",
    "column_spacing_wavelengths": "From one column to the next, 0.5 by default.",
    "carrier_hz": "The carrier frequency.",
}
OPTION_PARAMETERS, ARRAY_PARAMETERS = (
    [
        {"name": name, "in": "query", "description": description, "schema": {"type": "string"}}
        for name, description in table.items()
    ]
    for table in (_QUERY_OPTIONS, _ARRAY_OPTIONS)
)


def _reals(description: str) -> dict[str, Any]:
    return {"type": "array", "items": {}, "description": description}


def _complex(description: str) -> dict[str, Any]:
    parts = dict.fromkeys(("real", "imag"), _reals("Nested lists of numbers."))
    return {"type": "object", "properties": parts, "required": list(parts), "description": description}


_ESTIMATE = {
    "h": _complex("The channels, (sample[, layer], antenna[, symbol][, subcarrier])."),
    "noise_variance": {
        "anyOf": [{"type": "number"}, {"type": "array", "items": {"type": "number"}}],
        "description": "As estimated or given: one value, or (sample,).",
    },
    "unexplained_share": {"type": "number", "description": "Of the samples, with the default method."},
    "error_variance": _reals("With `include`: E[|h − ĥ|² | y], shaped like `h`."),
    "responsibilities": _reals("With `include`: p(k | y), (sample, component)."),
    "noise_covariance": _complex(
        "With `include`: noise and interference, (sample, block, antenna, antenna), for each 12 subcarriers."
    ),
    "llr": _reals("With `include`: log P(1) / P(0), (sample, layer, symbol, subcarrier, bit)."),
    **{
        name: _reals(f"With `include=measurements`, (sample, layer). {text}")
        for name, text in MEASUREMENTS.items()
    },
    "model": {"type": "string", "description": "In JSON only: the version that answered, or `generic`."},
    "method": {"type": "string", "description": "In JSON only."},
}
ESTIMATE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "In the request's format. An .npy answer holds `h` alone.",
        "content": openapi_content()
        | {Json.media_type: {"schema": {"type": "object", "properties": _ESTIMATE, "required": ["h"]}}},
    }
}
