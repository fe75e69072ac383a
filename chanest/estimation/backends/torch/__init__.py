"""The back end for GPUs. The same code runs on CUDA, on Apple's MPS and on the processor."""

from contextlib import AbstractContextManager

import torch

from chanest.cache import Cache
from chanest.errors import InvalidInputError
from chanest.estimation.backends.torch.filter_bank import TorchFilterBank
from chanest.estimation.backends.torch.moments import sum_moments
from chanest.estimation.mixture.backend import Backend, Moments
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.threads import alone
from chanest.torch_library import library_on
from chanest.types import Channels, Reals


class TorchBackend(Backend):
    scores_factors = True

    def __init__(self, device: str, cache: Cache) -> None:
        self.cache, self.xp = cache, library_on(_found(torch.device(device)))
        self._shares_threads = self.xp.device.type != "mps"

    def at_work(self) -> AbstractContextManager[None]:
        """MPS aborts the process when two threads use it at once (pytorch #197805)."""
        return super().at_work() if self._shares_threads else alone()

    def filter_bank(self, observed: ObservedMixture) -> TorchFilterBank:
        return TorchFilterBank(observed, self.cache, self.xp)

    def moments(self, z: Channels, responsibilities: Reals, basis: Basis, is_final: bool = True) -> Moments:
        return sum_moments(z, responsibilities, basis, self.xp, needs_double=is_final)


def _found(device: torch.device) -> torch.device:
    """`device` as its tensors name it, if it is there."""
    if device.type == "cpu":
        return device
    count = torch.cuda.device_count() if device.type == "cuda" else int(torch.backends.mps.is_available())
    if (device.index or 0) >= count:
        raise InvalidInputError(
            f"The device {device} is not there: torch {torch.__version__} finds {count} of type "
            f"{device.type}. Check the driver and the build of torch, or use the device cpu.",
            fields=["device"],
        )
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device(device.type, device.index or 0)
