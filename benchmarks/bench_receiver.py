"""The SNR that each receiver needs for a block error rate, with Sionna's PUSCH and its LDPC decoder.

`python -m benchmarks.bench_receiver neural speed 400` runs the named parts only, with 400 slots in each task.

All receivers see the same channels, bits and noise. "chanest" is `chanest.sionna.Receiver` with the generic
model, which is told the thermal noise alone. "LS" is Sionna's estimator with its LMMSE detector. The others
give their ĥ to chanest's detector, with the true covariance of noise and interference. A figure has its
95 % interval over the slots, and the loss to perfect knowledge is paired. 1 % needs 500 blocks or more.
Sionna's decoder takes most of the time, and is compiled by torch, which needs a C++ compiler.

The neural receiver's task is rebuilt from its description in github.com/NVlabs/neural_rx at 6947f85. The
PUSCH channels and MCSs are those of TS 38.104 §8.2.1, without HARQ. QPSK has MCS 3 in place of 2, whose rate
Sionna's encoder lacks. Subcarriers do not interfere with each other in any task, at any speed.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.crossings import Thresholds, with_interval
from benchmarks.harness import print_table

LEAST_ERRORS = 5


@dataclass(frozen=True)
class Task:
    channels: tuple[tuple[str, float], ...]
    """For each user, the TDL profile and the highest Doppler shift in Hz."""
    mcs: int
    range_db: tuple[float, float]
    """In which crossings are looked for."""
    slots: int = 300
    antennas: int = 4
    prbs: int = 24
    dmrs_symbols: int = 2
    carrier_hz: float = 3.5e9
    inr_db: float | None = None
    """Of a neighbour's terminal on half the band."""
    precoded: bool = False
    speeds_vary: bool = False
    is_ebn0: bool = False


NEURAL = Task(
    (("B100", 400), ("C300", 100)),
    mcs=14,
    range_db=(-2, 12),
    slots=250,
    prbs=132,
    carrier_hz=2.14e9,
    precoded=True,
    speeds_vary=True,
    is_ebn0=True,
)
PARTS = {
    "neural": (
        "The neural receiver's task: Eb/N0 in dB",
        {
            "2 users, 16-QAM": NEURAL,
            "2 users, 64-QAM": replace(NEURAL, mcs=19, range_db=(1, 15), slots=200),
        },
    ),
    "pusch": (
        "TS 38.104's PUSCH channels, 2 antennas: SNR in dB",
        {
            "TDLB100-400, QPSK": Task((("B100", 400),), 3, (-8, 10), antennas=2),
            "TDLC300-100, 16-QAM": Task((("C300", 100),), 16, (4, 25), antennas=2),
            "TDLA30-10, 64-QAM": Task((("A30", 10),), 20, (6, 35), antennas=2),
        },
    ),
    "speed": (
        "64-QAM on TDLB100 at 3.5 GHz, 4 antennas: SNR in dB",
        {
            "339 km/h, two DMRS symbols": Task((("B100", 1100),), 20, (3, 35)),
            "123 km/h, one DMRS symbol": Task((("B100", 400),), 20, (3, 35), dmrs_symbols=1),
        },
    ),
    "interference": (
        "16-QAM on TDLC300-100, 4 antennas, a neighbour on half the band: SNR in dB",
        {f"INR {inr_db} dB": Task((("C300", 100),), 16, (1, 35), inr_db=inr_db) for inr_db in (10, 20)},
    ),
}
PUBLISHED = {
    "2 users, 16-QAM": {0.1: (1.72, 2.27), 0.01: (2.85, 3.52)},
    "2 users, 64-QAM": {0.1: (4.48, 5.25)},
}
"""Perfect knowledge with K-best, and the large network, interpolated from neural_rx's result files."""


def measure(task):
    """The `Thresholds` of each receiver, with perfect knowledge first."""
    from benchmarks.pusch_links import RECEIVERS, Link

    link, found = Link(task), {receiver: Thresholds(*task.range_db) for receiver in RECEIVERS}
    for seed in range(task.slots):
        slot = link.draw(seed)
        for receiver, thresholds in found.items():
            perfect = found["perfect knowledge"]
            thresholds.add(link.blocks(receiver, slot), like=None if thresholds is perfect else perfect)
    return found


def rows_of(name, task):
    found = measure(task)
    for bler in (0.1, 0.01):
        if bler < 0.1 and bler * task.slots * len(task.channels) < LEAST_ERRORS:
            continue
        crossings = {receiver: thresholds.crossings_db(bler) for receiver, thresholds in found.items()}
        perfect = crossings["perfect knowledge"]
        for receiver, own in crossings.items():
            with np.errstate(invalid="ignore"):  # both may be out of range
                loss = "" if own is perfect else with_interval(own - perfect)
            yield [name, f"{bler:.0%}", receiver, with_interval(own), loss]
        if quoted := PUBLISHED.get(name, {}).get(bler):
            yield [name, f"{bler:.0%}", "perfect knowledge, K-best (quoted)", quoted[0], ""]
            yield [
                name,
                f"{bler:.0%}",
                "the large network (quoted)",
                quoted[1],
                f"{quoted[1] - quoted[0]:.2f}",
            ]


def main(words=()):
    slots = next((int(word) for word in words if word.isdecimal()), None)
    for part in [word for word in words if not word.isdecimal()] or PARTS:
        title, tasks = PARTS[part]
        tasks = {name: replace(task, slots=slots or task.slots) for name, task in tasks.items()}
        rows = (row for name, task in tasks.items() for row in rows_of(name, task))
        print_table(title, ["Task", "BLER", "Receiver", "Needs, dB", "Loss to perfect knowledge, dB"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
