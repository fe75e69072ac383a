"""Makes the folder format-2 with the code that wrote that format, which it takes from git.

    python tests/released/make_format_2.py

It holds a model file of each kind, and answers.json what that code said of them. They stand for what users
have stored, so do not make them again to get a test to pass.
"""

import json
import sys
from pathlib import Path

import make
import numpy as np
import sites

COMMIT = "9472308"
FOLDER = make.HERE / "format-2"

NARROWBAND = {"array": "2x8", "carrier_hz": 3.5e9}
WIDEBAND = {"array": "2x4", "components": 4, "subcarrier_spacing_hz": 30e3}
FITS = {
    "full": ("fading", 4000, NARROWBAND | {"components": 4}),
    "toeplitz": ("fading", 4000, NARROWBAND | {"components": 4, "covariance": "toeplitz"}),
    "means": ("rician", 4000, NARROWBAND | {"components": 4, "zero_mean": False}),
    "cnn": ("fading", 4000, NARROWBAND | {"estimator": "cnn"}),
    "wideband": ("band", 250, WIDEBAND),
    "wideband-filtered": ("filtered_band", 250, WIDEBAND),
    "slots": ("slots", 250, WIDEBAND | {"symbol_interval_s": 1e-3 / 28}),
}


def make_with_released_code():
    import chanest

    FOLDER.mkdir(exist_ok=True)
    answers = {}
    for name, (site, count, fields) in FITS.items():
        file = FOLDER / f"{name}.npz"
        chanest.fit(sites.channels(getattr(sites, site), count, seed=1), **fields).save(file)
        np.savez_compressed(file, **dict(np.load(file)))
        model = chanest.load_model(file)
        answers[name] = {
            "site": site,
            "described": model.describe(),
            "parameter_norms": sites.parameter_norms(model),
            "nmse_db": sites.nmse_db(model, getattr(sites, site)),
        }
    (FOLDER / "answers.json").write_text(json.dumps(answers, sort_keys=True) + "\n")


if __name__ == "__main__":
    if "--in-checkout" in sys.argv:
        make_with_released_code()
    else:
        make.run_in_checkout(COMMIT, Path(__file__).resolve())
