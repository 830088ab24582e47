"""PyTorch's tensors as NumPy arrays. If torch was never imported, nothing is a tensor."""

import sys
from typing import Any


def without_tensors(data: Any) -> Any:
    """An array for a tensor, sharing its memory if it can, and a list of them for a list."""
    torch = sys.modules.get("torch")
    if torch is None:
        return data
    if isinstance(data, list | tuple):
        has_tensor = any(issubclass(kind, torch.Tensor) for kind in set(map(type, data)))
        return [*map(without_tensors, data)] if has_tensor else data
    if not isinstance(data, torch.Tensor):
        return data
    if data.device.type != "cpu":
        raise ValueError(
            f"cknn computes on the CPU, but was given a tensor on the device '{data.device}'. "
            "Pass tensor.cpu() instead."
        )
    if data.layout != torch.strided:
        raise ValueError(
            f"cknn cannot read a tensor of layout {data.layout}. Pass tensor.to_dense(), or a "
            "SciPy sparse matrix."
        )
    data = data.detach()
    if data.is_floating_point() and data.dtype not in (torch.float16, torch.float64):
        data = data.float()  # NumPy lacks bfloat16 and the 8-bit floats, and float32 holds them
    return data.numpy(force=True)
