"""fabattn_loss.h in ctypes, and its two passes as operators, for whatever traces a call."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from ctypes import c_float, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

import torch
from torch import Tensor

from . import _dispatch, _launch, _library, _storage

DTYPES = (torch.float16, torch.bfloat16, torch.float32)  # indexed by fabattn_logits
REDUCTIONS = ("none", "sum", "mean")  # indexed by fabattn_reduction
Options = tuple[Any, ...]  # the values of _OPTIONS
Fields = tuple[int, ...]  # the values of some neighbours in Params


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
        ("reduction", c_int64),
        ("loss", c_void_p),
        ("z_loss", c_void_p),
        ("divisor", c_void_p),
    )


# Takes every field in order, and gives bytes, the cheapest thing for ctypes to convert.
_PACKED = struct.Struct("".join(field[1]._type_ for field in Params._fields_))
_FLOAT = ctypes.sizeof(c_float)

# The operators end with these.
_OPTIONS = {
    "label_smoothing": "float",
    "logit_scale": "float",
    "lse_square_scale": "float",
    "ignore_index": "int",
    "first_class": "SymInt",
    "total_classes": "SymInt",
    "reduction": "int",
    "want_z_loss": "bool",
}


def _launch_pass(
    function: Callable[[bytes], int], logits: Tensor, labels: Tensor, options: Options,
    of_rows: Fields, gradients: Fields, reduced: Fields,
) -> None:  # fmt: skip
    """The last three are the fields from `lse_given`, from `dlosses` and from `loss`."""
    smoothing, scale, lse_square_scale, ignore_index, first, total, reduction, _ = options
    (rows, classes), device = logits.shape, logits.get_device()
    if not (logits.is_contiguous() or has_plain_rows(logits)):
        logits = logits.contiguous()
    labels = labels.contiguous()
    logits_at, labels_at = _storage.address("logits", logits), _storage.address("labels", labels)
    params = _PACKED.pack(
        _PACKED.size, device, _launch.current_stream(device),
        DTYPES.index(logits.dtype), classes, rows, logits_at, logits.stride()[0], labels_at,
        ignore_index, scale, smoothing, lse_square_scale,
        *of_rows, first, total, *gradients, reduction, *reduced,
    )  # fmt: skip
    if status := function(params):
        raise _library.failure(status)


def has_plain_rows(logits: Tensor) -> bool:
    """Whether a row has no gaps, and overlaps no other."""
    return logits.stride(1) == 1 and logits.stride(0) >= logits.shape[1]


def _empty_results(
    logits: Tensor, _labels: Tensor, _lse: Tensor | None, options: Options
) -> list[Tensor]:
    """The state that the backward pass takes, the loss, and if wanted the z-loss.

    The state is each row's lse. With a reduction, the same allocation goes on with the divisor and
    the rows' losses and z-losses. The results have their own, so that they can be changed in place.
    """
    rows, reduction, want_z_loss = logits.shape[0], options[-2], options[-1]
    floats = (3 if want_z_loss else 2) * rows + 1 if reduction else rows
    state = logits.new_empty(floats, dtype=torch.float32)
    loss = state.new_empty(() if reduction else rows)
    return [state, loss, torch.empty_like(loss)] if want_z_loss else [state, loss]


def _forward(logits: Tensor, labels: Tensor, lse: Tensor | None, options: Options) -> list[Tensor]:
    results = _empty_results(logits, labels, lse, options)
    rows, lse_at, loss = logits.shape[0], results[0].data_ptr(), results[1].data_ptr()
    z_loss = results[2].data_ptr() if len(results) > 2 else 0
    if lse is not None:
        results[0][:rows].copy_(lse)
    losses, z_losses, reduced = loss, z_loss, (0, 0, 0)
    if options[-2]:
        divisor = lse_at + _FLOAT * rows
        losses, reduced = divisor + _FLOAT, (loss, z_loss, divisor)
        z_losses = losses + _FLOAT * rows if z_loss else 0
    of_rows = lse is not None, lse_at, losses, z_losses
    function = _library.load().fabattn_cross_entropy_forward
    _launch_pass(function, logits, labels, options, of_rows, (0, 0, 0), reduced)
    return results


def _write_gradient(
    dlogits: Tensor, logits: Tensor, labels: Tensor, state: Tensor, dloss: Tensor, options: Options
) -> None:
    state, dloss = state.contiguous(), dloss.contiguous()
    lse_at, dlosses = _storage.address("lse", state), _storage.address("dlosses", dloss)
    gradients = dlosses, _storage.address("logits", dlogits), dlogits.stride()[0]
    reduced = 0, 0, lse_at + _FLOAT * logits.shape[0] if options[-2] else 0
    function = _library.load().fabattn_cross_entropy_backward
    _launch_pass(function, logits, labels, options, (False, lse_at, 0, 0), gradients, reduced)


def _empty_gradient(logits: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(logits, memory_format=torch.contiguous_format)


def _backward(
    logits: Tensor, labels: Tensor, state: Tensor, dloss: Tensor, options: Options
) -> Tensor:
    dlogits = _empty_gradient(logits)
    _write_gradient(dlogits, logits, labels, state, dloss, options)
    return dlogits


def _backward_in_place(
    logits: Tensor, labels: Tensor, state: Tensor, dloss: Tensor, options: Options
) -> None:
    _write_gradient(logits, logits, labels, state, dloss, options)


_SCALARS = ", ".join(f"{kind} {name}" for name, kind in _OPTIONS.items())
_BACKWARD = f"logits, Tensor labels, Tensor state, Tensor dloss, {_SCALARS})"
# Each one's schema, what runs it, and what gives only its results' shapes.
_OPERATORS: dict[str, tuple[str, Callable[..., Any], Callable[..., Any]]] = {
    "cross_entropy_forward": (
        f"(Tensor logits, Tensor labels, Tensor? lse, {_SCALARS}) -> Tensor[]",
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


def call(name: str, tensors: tuple[Any, ...], options: Options) -> Any:
    """Runs an operator. An eager call on plain tensors goes round the dispatcher."""
    if tensors[0].is_meta or _dispatch.observed([t for t in tensors if t is not None]):
        return getattr(torch.ops.flash_attn, name)(*tensors, *options)
    return _OPERATORS[name][1](*tensors, options)


def _as_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """The dispatcher hands the options over one by one."""
    return lambda *given: function(*given[: -len(_OPTIONS)], given[-len(_OPTIONS) :])


def _register() -> torch.library.Library:
    library = torch.library.Library("flash_attn", "FRAGMENT")
    for name, (schema, real, fake) in _OPERATORS.items():
        library.define(name + schema)
        library.impl(name, _as_operator(real), "CompositeExplicitAutograd")
        library.impl(name, _as_operator(fake), "Meta")
    return library


LIBRARY = _register()  # the registrations last as long as this object
