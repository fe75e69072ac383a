"""The back end for each value of `device`."""

import re
from importlib.util import find_spec

from chanest.cache import Cache
from chanest.errors import InvalidInputError
from chanest.estimation.backends.cpu import CpuBackend
from chanest.estimation.mixture.backend import Backend


def backend_on(device: str, cache_bytes: int = 0) -> Backend:
    """Raises `InvalidInputError` if `device` is not on this machine."""
    name = str(device).strip().lower()
    if name == "cpu":
        return CpuBackend(Cache(cache_bytes))
    if not re.fullmatch(r"cuda(:(0|[1-9]\d?))?|mps(:0)?|torch:cpu", name):
        raise InvalidInputError(
            f"device must be cpu, cuda, cuda:N, mps or torch:cpu, not {name[:40]!r}.", fields=["device"]
        )
    if find_spec("torch") is None:
        raise InvalidInputError(
            f"The device {name} needs torch. Install chanest with the extra gpu.", fields=["device"]
        )
    from chanest.estimation.backends.torch import TorchBackend

    return TorchBackend(name.removeprefix("torch:"), Cache(cache_bytes))
