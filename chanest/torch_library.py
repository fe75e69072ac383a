"""torch under NumPy's names, for the code that `array_library` lets serve both."""

from functools import cache
from typing import Any

import numpy as np
import torch

Tensor = Any


class TorchLibrary:
    """Makes its tensors on `device`. The many names in which torch and NumPy agree are passed on.

    Without double precision, as on Apple's GPUs, `float64` and `complex128` stand for the single types.
    """

    def __init__(self, device: torch.device, has_double: bool) -> None:
        self.device, self.has_double = device, has_double
        self.float64 = torch.float64 if has_double else torch.float32
        self.complex128 = torch.complex128 if has_double else torch.complex64

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def asarray(self, values: Any, dtype: Any = None) -> Tensor:
        if not isinstance(values, torch.Tensor):  # torch takes no read-only memory, and no negative strides
            values = np.require(values, requirements=["C", "W"])
            values = torch.from_numpy(values if min(values.strides, default=0) >= 0 else values.copy())
        widest = {torch.float64: self.float64, torch.complex128: self.complex128}
        dtype = dtype or widest.get(values.dtype, values.dtype)
        if values.device.type == "mps" != self.device.type:  # MPS cannot move and widen in one call
            return values.to(self.device).to(dtype)
        return values.to(self.device, dtype) if self.has_double else values.to(dtype).to(self.device)

    def ascontiguousarray(self, values: Tensor, dtype: Any = None) -> Tensor:
        return self.asarray(values, dtype).resolve_conj().contiguous()

    def empty(self, shape: Any, dtype: Any = None) -> Tensor:
        return torch.empty(shape, dtype=dtype or self.float64, device=self.device)

    def zeros(self, shape: Any, dtype: Any = None) -> Tensor:
        return torch.zeros(shape, dtype=dtype or self.float64, device=self.device)

    def full(self, shape: Any, value: float) -> Tensor:
        return self.empty(shape).fill_(value)

    def arange(self, stop: int) -> Tensor:
        return torch.arange(stop, device=self.device)

    def copy(self, values: Tensor) -> Tensor:
        return values.clone()

    def maximum(self, values: Tensor, least: Tensor | float, out: Tensor = None) -> Tensor:
        return torch.clamp(values, min=least, out=out)

    def minimum(self, values: Tensor, most: Tensor | float) -> Tensor:
        return torch.clamp(values, max=most)

    def nonzero(self, mask: Tensor) -> Tensor:
        return torch.nonzero(mask, as_tuple=True)

    def flatnonzero(self, mask: Tensor) -> Tensor:
        return torch.nonzero(mask)[:, 0]

    def take(self, values: Tensor, indices: Any, axis: int) -> Tensor:
        return torch.index_select(values, axis, self.asarray(indices))

    def take_along_axis(self, values: Tensor, indices: Tensor, axis: int) -> Tensor:
        return torch.take_along_dim(values, indices, axis)

    def sort(self, values: Tensor, axis: int = -1) -> Tensor:
        return torch.sort(values, axis).values

    def eye(self, size: int, dtype: Any = None) -> Tensor:
        return torch.eye(size, dtype=dtype or self.float64, device=self.device)

    def ones(self, shape: Any, dtype: Any = None) -> Tensor:
        return self.empty(shape, dtype).fill_(1)

    def vecdot(self, left: Tensor, right: Tensor) -> Tensor:
        return (left.conj() * right).sum(dim=-1)


@cache
def library_on(device: torch.device) -> TorchLibrary:
    return TorchLibrary(device, has_double=device.type != "mps")
