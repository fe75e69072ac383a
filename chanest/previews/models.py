"""A look inside a model, and at what it makes of one noisy channel."""

import numpy as np

from chanest.estimation.model import Model
from chanest.estimation.receiver.doppler import SPREADS
from chanest.metrics import complex_noise, energy, nmse_db, ratio_db
from chanest.previews.delays import model_profiles
from chanest.previews.pictures import Preview, decibels, spectrum_picture
from chanest.types import Channels

MAX_COMPONENTS = 64
MAX_TRIAL_SYMBOLS, MAX_TRIAL_ENTRIES = 32, 2**18
"""A trial takes as many of a slot's first symbols as both allow, and at least one."""


def components_preview(model: Model) -> Preview:
    """The angular spectra of the heaviest components, heaviest first, in dB over the training power.

    A wideband model adds its delay profiles, and one of slots its prior over the links' root-mean-square
    Doppler spreads, in cycles per symbol.
    """
    spectra = model.angular_spectra()
    shown = np.argsort(-spectra["weights"], kind="stable")[:MAX_COMPONENTS]
    picture = spectrum_picture(spectra["power"][shown], spectra["vertical"], spectra["horizontal"])
    if (band := model.site.band) and band.subcarriers > 1:
        picture["delay_profile"] = model_profiles(band, model.geometry, model.channel_shape[-1])
    if band and len(model.channel_shape) == 3:
        picture |= {"doppler_spreads": SPREADS, "doppler_weights": band.doppler_weights}
    return picture | {"count": len(spectra["weights"]), "index": shown, "weight": spectra["weights"][shown]}


def trial(model: Model, channel: Channels, snr_db: float, seed: int) -> Preview:
    """Each of the model's methods on y = h + n, for one `channel`, (antenna[[, symbol], subcarrier]).

    As in an estimate, `snr_db` refers to the training power, so `channel_snr_db` can differ from it.
    The curves run over the antennas or, for a wideband channel, over the first antenna's subcarriers in the
    first symbol. For a slot of one subcarrier, they run over its symbols.
    """
    noise_variance = model.power * 10 ** (-snr_db / 10)
    truth, axis, symbols = channel[None].astype(np.complex128), "antenna", None
    if channel.ndim > 1:
        antennas, subcarriers = len(channel), channel.shape[-1]
        most = int(np.clip(MAX_TRIAL_ENTRIES // (antennas * subcarriers), 1, MAX_TRIAL_SYMBOLS))
        truth = truth.reshape(1, antennas, -1, subcarriers)[:, :, :most]
        symbols = truth.shape[2]
        axis = "symbol" if subcarriers == 1 < symbols else "subcarrier"
    y = truth + noise_variance**0.5 * complex_noise(truth.shape, 1.0, seed).astype(np.complex128)

    def curves(h: Channels) -> Preview:
        values = h[0] if axis == "antenna" else h[0, 0, :, 0] if axis == "symbol" else h[0, 0, 0]
        return {"gain_db": decibels(np.abs(values) ** 2), "phase_deg": np.degrees(np.angle(values)).round(1)}

    estimates = {
        method: model.estimate_in_full(y, noise_variance=noise_variance, method=method, symbols=symbols)
        for method in model.methods
        if method != "joint-lmmse" or symbols == 1
    }
    return {
        "axis": axis,
        "symbols": symbols or 1,
        "noise_variance": noise_variance,
        "channel_snr_db": ratio_db(energy(truth), noise_variance * truth.size),
        "unexplained_share": estimates[model.methods[0]].unexplained_share,
        "truth": curves(truth),
        "observation": curves(y),
        "estimates": [
            {"method": method, "nmse_db": nmse_db(each.h, truth), **curves(each.h)}
            for method, each in estimates.items()
        ],
    }
