"""Frozen linear layers whose weights oneDNN has laid out once, in place of once per product."""

import ctypes
import mmap
import sys
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_TYPICAL_ROWS = 64
_LARGEST_WEIGHT = 63  # without VNNI, a CPU adds two products in 16 bits, which 8-bit weights would overflow
_ZERO_POINT = torch.tensor(128.5)  # the zero of an unsigned byte, and a half so that truncating rounds


def can_pack(weight: Tensor) -> bool:
    kind = weight.device.type == "cpu" and weight.dtype in (torch.float32, torch.bfloat16)
    return kind and _has_operators(PackedLinear)


@cache
def _has_operators(layer: "type[PackedLinear]") -> bool:
    """Whether the layer's operators exist and are right. They are private to torch, which may change them."""
    weight = torch.arange(32.0).view(4, 8)
    try:
        with torch.autocast("cpu", enabled=False):
            packed = layer(weight, weight[:, 0])
            found = packed.product(weight), _product(weight[:, :4], packed.transposed, None)
            expected = weight @ weight.T + weight[:, 0], weight[:, :4] @ weight
        return all(torch.allclose(*pair, rtol=0.1) for pair in zip(found, expected, strict=True))
    except (AttributeError, RuntimeError, TypeError):
        return False


def has_int8() -> bool:
    return _has_operators(Int8Linear)


def _has_bf16_kernel() -> bool:
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _pack(weight: Tensor) -> Tensor:
    # A bf16 kernel sums in fp32 too, and torch's stand-in for one is up to 100 times slower.
    weight = weight if _has_bf16_kernel() else weight.float()
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), _TYPICAL_ROWS)


def _product(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    outputs = torch.ops.mkldnn._linear_pointwise(inputs.to(packed.dtype).contiguous(), packed, bias, "none", [], "")
    return outputs.to(inputs.dtype)


class PackedLinear(nn.Module):
    """Gradients reach the input only."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:  # [out, in], [out]
        super().__init__()
        self.packed = _pack(weight)
        self.bias = None if bias is None else bias.detach().to(self.packed.dtype, copy=True)

    def product(self, inputs: Tensor) -> Tensor:
        return _product(inputs, self.packed, self.bias)

    @cached_property
    def transposed(self) -> Tensor:
        """Made at the first backward pass, so that a model which has none is held once."""
        return _pack(self.packed.to_dense().T)

    def forward(self, inputs: Tensor) -> Tensor:
        return _PackedProduct.apply(inputs, self) if inputs.requires_grad else self.product(inputs)


class Int8Linear(PackedLinear):
    """Each row of the weights, and of the inputs, is quantised on its own scale, so the batch changes nothing.

    `typical` is the size of each input, for a layer in which a few are so large that they would drown the rest.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, typical: Tensor | None = None) -> None:  # typical: [in]
        nn.Module.__init__(self)
        weight, self.input_scale = weight.detach().float(), None
        if typical is not None:
            self.input_scale = (
                weight.square().mean(0).sqrt().clamp_min(1e-8) / typical.clamp_min(typical.median())
            ).sqrt()
            weight = weight / self.input_scale
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        rounded = (weight / self.scales[:, None]).round_().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, [_TYPICAL_ROWS, weight.shape[1]])
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias: Tensor = torch.zeros(len(weight)) if bias is None else bias.detach().to(torch.float32, copy=True)

    def product(self, inputs: Tensor) -> Tensor:
        inputs = inputs if self.input_scale is None else inputs * self.input_scale
        scales = inputs.abs().amax(-1, keepdim=True).clamp_min_(1e-12).div_(127)
        rounded = torch.addcdiv(_ZERO_POINT, inputs, scales).to(torch.uint8).contiguous()
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, outputs, scales, out=outputs)

    @cached_property
    def transposed(self) -> Tensor:
        """Gradients are not rounded."""
        weight = self.packed.to_dense() * self.scales  # oneDNN holds it as [in, out]
        return _pack(weight if self.input_scale is None else weight * self.input_scale[:, None])


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        return layer.product(inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _product(gradients[0], ctx.layer.transposed, None), None


def frozen_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Module:  # [out, in], [out]
    if can_pack(weight):
        return PackedLinear(weight, bias)
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer


def multiplied_weights(body: Any) -> int:
    """Counts the weights that multiply one token: no embedding table, and only the experts that it is sent to."""
    experts, total = getattr(body.config, "num_experts_per_tok", None), 0
    for module in body.modules():
        parameters = [] if isinstance(module, nn.Embedding) else list(module.parameters(recurse=False))
        for weight in [module.packed] if isinstance(module, PackedLinear) else parameters:
            if weight.dim() > 1:
                total += experts * weight[0].numel() if experts and weight.dim() == 3 else weight.numel()
    return total


def _drop_pages(tensor: Tensor) -> None:
    """A mapped file stays in memory until its last tensor goes, which would hold a model twice while it is packed."""
    first, end = -(-tensor.data_ptr() // mmap.PAGESIZE), (tensor.data_ptr() + tensor.nbytes) // mmap.PAGESIZE
    if sys.platform == "linux" and tensor.is_contiguous() and first < end:
        span = ctypes.c_void_p(first * mmap.PAGESIZE), ctypes.c_size_t((end - first) * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)


def pack_linears(model: Any, layer: type[PackedLinear] = PackedLinear) -> None:
    if not can_pack(next(model.parameters())):
        return
    for parent in [module for module in model.base_model.modules() if any(module.children())]:
        for name, child in list(parent.named_children()):
            if type(child) in (nn.Linear, Conv1D):  # a quantised layer is often a subclass
                weight = child.weight.T if isinstance(child, Conv1D) else child.weight
                setattr(parent, name, layer(weight, child.bias))
                _drop_pages(child.weight)
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # the last views into the mapped file, which can now close
