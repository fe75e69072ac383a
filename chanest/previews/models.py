"""A look inside a model."""

import numpy as np

from chanest.estimation.model import Model
from chanest.estimation.receiver.doppler import SPREADS
from chanest.previews.delays import model_profiles
from chanest.previews.pictures import Preview, spectrum_picture

MAX_COMPONENTS = 64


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
    if band and (len(model.channel_shape) == 3 or not model.channel_shape[-1]):
        picture |= {"doppler_spreads": SPREADS, "doppler_weights": band.doppler_weights}
    return picture | {"count": len(spectra["weights"]), "index": shown, "weight": spectra["weights"][shown]}
