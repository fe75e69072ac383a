"""How fast a CUDA device estimates and fits, beside the processor of the same machine."""

from functools import partial
from importlib.util import find_spec

import chanest
from benchmarks.harness import MissingReferenceError, median_seconds, print_table
from chanest.estimation.model import Model
from chanest.metrics import complex_noise, nmse_db
from chanest.threads import CORES
from tests.chanest.estimation.receiver import scenes

if find_spec("torch"):
    import torch

ROWS, TEST_ROWS = 300_000, 20_000
BATCHES = (1, 10_000, 1_000_000, 4_000_000)
SETTINGS = {"array": "4x16", "components": 64}
NOISE_VARIANCE = 0.1


def seconds_on_device(work, repeats=7):
    return median_seconds([lambda: (work(), torch.cuda.synchronize())], repeats)[0].wall


def peak_flops():
    matrix = torch.randn(8192, 8192, device="cuda")
    return 2 * len(matrix) ** 3 / seconds_on_device(lambda: matrix @ matrix)


def fit_row(train, test, device, models):
    def fit():
        models[device] = chanest.fit(train, device=device, **SETTINGS)

    seconds = seconds_on_device(fit, repeats=3)
    h = models[device].estimate(
        test + complex_noise(test.shape, NOISE_VARIANCE, 0), noise_variance=NOISE_VARIANCE
    )
    return device, f"{seconds:.1f}", models[device].report["iterations"], f"{nmse_db(h, test):.3f}"


def rate_rows(full, circulant, test):
    on_processor, channels = Model(full.site), torch.from_numpy(test).cuda()
    for batch in BATCHES:
        y = channels[torch.arange(batch) % len(channels)]
        y += NOISE_VARIANCE**0.5 * torch.randn_like(y)
        array = y.numpy(force=True)
        calls = [
            partial(full.estimate, y),
            partial(full.estimate_in_full, y, include="error_variance"),
            partial(circulant.estimate, y),
        ]
        if batch <= 1_000_000:
            calls += [partial(full.estimate, array), partial(on_processor.estimate, array)]
        rates = [batch / seconds_on_device(partial(call, noise_variance=NOISE_VARIANCE)) for call in calls]
        yield f"{batch:,}", *(f"{rate:,.0f}" for rate in rates), *[""] * (5 - len(rates))


def slot_rows():
    """The generic model with 4 antennas and one layer, in unknown noise, with the error variance."""
    model = chanest.generic_model(antennas=4, device="cuda")
    for prbs, slots in ((52, 1), (273, 1), (52, 1024), (273, 128), (273, 512)):
        h, pilots = (
            scenes.fading(min(slots, 16), prbs=prbs, spread_s=300e-9, doppler_hz=100),
            chanest.dmrs(12 * prbs),
        )
        clean = torch.from_numpy(scenes.received(h, scenes.sent(pilots, len(h)), 0)).cuda()[
            torch.arange(slots) % len(h)
        ]
        y = clean + NOISE_VARIANCE**0.5 * torch.randn_like(clean)
        call = partial(model.estimate_in_full, y, pilots=pilots, include="error_variance")
        rates = [
            slots / seconds_on_device(partial(call, **options), 3)
            for options in ({}, {"modulation": "16qam"})
        ]
        yield (
            prbs,
            slots,
            *(f"{rate:,.0f}" for rate in rates),
            f"{nmse_db(call().h[: len(h)].numpy(force=True), h):.1f}",
        )


def main():
    if not (find_spec("torch") and torch.cuda.is_available()):
        raise MissingReferenceError("there is no CUDA device, or the extra gpu is not installed")
    channels, models = chanest.simulate("umi-4x16", count=ROWS + TEST_ROWS, seed=1).channels, {}
    train, test = channels[:ROWS], channels[ROWS:]
    print(f"\n{torch.cuda.get_device_name()}, {peak_flops() / 1e12:.0f} TFLOP/s in float32; {CORES} cores.")
    print_table(
        f"Fitting K = 64 to {ROWS:,} x 64 (target: 2 s)",
        ["device", "median seconds", "iterations", "NMSE at 10 dB"],
        (fit_row(train, test, device, models) for device in ("cuda", "cpu")),
    )
    print_table(
        "Slots a second at 10 dB, from medians (real time is 2,000)",
        ["PRBs", "slots a call", "pilots alone", "with modulation", "NMSE in dB"],
        slot_rows(),
    )
    circulant = chanest.fit(train, covariance="circulant", device="cuda", **SETTINGS)
    print_table(
        "Vectors a second at 10 dB, from medians (target: 20 million)",
        ["batch", "tensor", "with error_variance", "circulant", "NumPy array", "processor"],
        rate_rows(models["cuda"], circulant, test),
    )
