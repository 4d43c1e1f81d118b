"""fabattn_loss.h in ctypes, and its two passes as operators, for whatever traces a call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_float, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

import torch
from torch import Tensor

from . import _dispatch, _launch, _library, _storage

DTYPES = (torch.float16, torch.bfloat16, torch.float32)  # indexed by fabattn_logits
Results = tuple[Tensor, Tensor, Tensor]


class Params(ctypes.Structure):
    """fabattn_loss_params"""

    _fields_ = (
        ("size", c_uint32),
        ("device", c_int32),
        ("stream", c_void_p),
        ("dtype", c_int32),
        ("classes", c_int32),
        ("rows", c_int64),
        ("logits", c_void_p),
        ("logits_stride", c_int64),
        ("labels", c_void_p),
        ("ignore_index", c_int64),
        ("logit_scale", c_float),
        ("label_smoothing", c_float),
        ("lse_square_scale", c_float),
        ("lse_given", c_int32),
        ("lse", c_void_p),
        ("losses", c_void_p),
        ("z_losses", c_void_p),
        ("first_class", c_int64),
        ("total_classes", c_int64),
        ("dlosses", c_void_p),
        ("dlogits", c_void_p),
        ("dlogits_stride", c_int64),
    )


# Both operators end with these fields.
_OPTIONS = {
    "label_smoothing": "float",
    "logit_scale": "float",
    "lse_square_scale": "float",
    "ignore_index": "int",
    "first_class": "SymInt",
    "total_classes": "SymInt",
}


def _launch_pass(
    name: str, options: tuple[float, ...], tensors: dict[str, Tensor], **fields: int
) -> None:
    """`tensors` are the inputs. The logits have rows without gaps, and the rest are contiguous."""
    logits, device = tensors["logits"], tensors["logits"].device.index or 0
    for field, tensor in tensors.items():
        if not _storage.has_storage(tensor):
            raise _storage.refusal(field, tensor)
    params = Params(
        size=ctypes.sizeof(Params),
        device=device,
        stream=_launch.current_stream(device),
        dtype=DTYPES.index(logits.dtype),
        rows=logits.shape[0],
        classes=logits.shape[1],
        logits_stride=logits.stride(0),
        **dict(zip(_OPTIONS, options)),
        **{field: tensor.data_ptr() for field, tensor in tensors.items()},
        **fields,
    )
    status = getattr(_library.load(), f"fabattn_cross_entropy_{name}")(ctypes.byref(params))
    if status:
        raise _library.failure(status)


def has_plain_rows(logits: Tensor) -> bool:
    """Whether a row has no gaps, and overlaps no other."""
    return logits.stride(1) == 1 and logits.stride(0) >= logits.shape[1]


def _readable(logits: Tensor) -> Tensor:
    return logits if has_plain_rows(logits) else logits.contiguous()


def _empty_results(logits: Tensor, *_: Any) -> Results:
    lse = logits.new_empty(logits.shape[0], dtype=torch.float32)
    return lse, torch.empty_like(lse), torch.empty_like(lse)


def _forward(logits: Tensor, labels: Tensor, given_lse: Tensor | None, *options: float) -> Results:
    """Returns lse, losses and z_losses."""
    lse, losses, z_losses = _empty_results(logits)
    if given_lse is not None:
        lse.copy_(given_lse)
    _launch_pass(
        "forward",
        options,
        {"logits": _readable(logits), "labels": labels.contiguous()},
        lse_given=given_lse is not None,
        lse=lse.data_ptr(),
        losses=losses.data_ptr(),
        z_losses=z_losses.data_ptr(),
    )
    return lse, losses, z_losses


def _empty_gradient(logits: Tensor, *_: Any) -> Tensor:
    return logits.new_empty(logits.shape)


def _write_gradient(
    dlogits: Tensor, logits: Tensor, labels: Tensor, lse: Tensor, dlosses: Tensor, *options: float
) -> None:
    rows = {"labels": labels.contiguous(), "lse": lse.contiguous(), "dlosses": dlosses.contiguous()}
    tensors = {"logits": _readable(logits), **rows}
    _launch_pass(
        "backward", options, tensors, dlogits=dlogits.data_ptr(), dlogits_stride=dlogits.stride(0)
    )


def _backward(logits: Tensor, *arguments: Any) -> Tensor:
    dlogits = _empty_gradient(logits)
    _write_gradient(dlogits, logits, *arguments)
    return dlogits


def _backward_in_place(logits: Tensor, *arguments: Any) -> None:
    _write_gradient(logits, logits, *arguments)


_SCALARS = ", ".join(f"{kind} {name}" for name, kind in _OPTIONS.items())
_BACKWARD = f"logits, Tensor labels, Tensor lse, Tensor dlosses, {_SCALARS})"
# Each one's schema, what runs it, and what gives only its results' shapes.
_OPERATORS: dict[str, tuple[str, Callable[..., Any], Callable[..., Any]]] = {
    "cross_entropy_forward": (
        f"(Tensor logits, Tensor labels, Tensor? lse, {_SCALARS}) -> (Tensor, Tensor, Tensor)",
        _forward,
        _empty_results,
    ),
    "cross_entropy_backward": (f"(Tensor {_BACKWARD} -> Tensor", _backward, _empty_gradient),
    "cross_entropy_backward_": (
        f"(Tensor(a!) {_BACKWARD} -> ()",
        _backward_in_place,
        lambda *_: None,
    ),
}


def call(name: str, tensors: tuple[Any, ...], options: tuple[float, ...]) -> Any:
    """Runs an operator. An eager call on plain tensors goes round the dispatcher."""
    if tensors[0].is_meta or _dispatch.observed([t for t in tensors if t is not None]):
        return getattr(torch.ops.flash_attn, name)(*tensors, *options)
    return _OPERATORS[name][1](*tensors, *options)


def _register() -> torch.library.Library:
    library = torch.library.Library("flash_attn", "FRAGMENT")
    for name, (schema, real, fake) in _OPERATORS.items():
        library.define(name + schema)
        library.impl(name, real, "CompositeExplicitAutograd")
        library.impl(name, fake, "Meta")
    return library


LIBRARY = _register()  # the registrations last as long as this object
