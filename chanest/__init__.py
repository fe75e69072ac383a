"""Channel estimation, simulation and cluster tracking as a plain library: arrays in, arrays out.

`generic_model` gives a `Model` that needs no training, and `fit` gives one that has learned a site. A `Model`
estimates channels, and `dmrs` makes NR's pilots for it. `simulate`, `sweep`, `extract_paths` and `track` do
what the server's jobs of those names do. `Client` calls a server, and `load_model` opens a model that was
saved or downloaded.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chanest.dmrs import dmrs  # not on first use, or the module of that name could take its place
from chanest.errors import ChanestError, InvalidInputError, LimitExceededError

if TYPE_CHECKING:
    from chanest.client import (
        Client,
        ConflictError,
        JobCancelledError,
        JobFailedError,
        NotFoundError,
        ServerError,
        ServerUnreachableError,
        UnauthorizedError,
        WaitTimeoutError,
    )
    from chanest.estimation.api import fit, generic_model
    from chanest.estimation.model import Model
    from chanest.estimation.options import Estimate
    from chanest.evaluation.api import sweep
    from chanest.evaluation.report import SweepReport
    from chanest.extraction.api import Extraction, extract_paths
    from chanest.model_file import load_model
    from chanest.simulation.api import Simulation, simulate
    from chanest.tracking.api import track
    from chanest.tracking.report import TrackReport

__all__ = [
    "ChanestError",
    "Client",
    "ConflictError",
    "Estimate",
    "Extraction",
    "InvalidInputError",
    "JobCancelledError",
    "JobFailedError",
    "LimitExceededError",
    "Model",
    "NotFoundError",
    "ServerError",
    "ServerUnreachableError",
    "Simulation",
    "SweepReport",
    "TrackReport",
    "UnauthorizedError",
    "WaitTimeoutError",
    "dmrs",
    "extract_paths",
    "fit",
    "generic_model",
    "load_model",
    "simulate",
    "sweep",
    "track",
]

_MODULES = {
    "Estimate": "estimation.options",
    "Extraction": "extraction.api",
    "Model": "estimation.model",
    "Simulation": "simulation.api",
    "SweepReport": "evaluation.report",
    "TrackReport": "tracking.report",
    "extract_paths": "extraction.api",
    "fit": "estimation.api",
    "generic_model": "estimation.api",
    "load_model": "model_file",
    "simulate": "simulation.api",
    "sweep": "evaluation.api",
    "track": "tracking.api",
}
"""The module of each public name. The names that are not listed are in `chanest.client`."""


def __getattr__(name: str) -> Any:
    """Imports each name on first use, so that a program pays only for the parts that it calls."""
    if name in __all__:
        return getattr(import_module(f"chanest.{_MODULES.get(name, 'client')}"), name)
    raise AttributeError(f"module 'chanest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
