"""Either pass on DTensors: each rank attends to its own sequences or heads.

Along a mesh dimension where q is placed in any other way, every tensor is replicated first.
Importing this module imports torch.distributed.tensor, so it waits for the first DTensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from ._library import ArgumentError
from ._passes import draw_rng_state
from ._problem import PER_SCORE, VIEWS, Options, Tensors, axis, check_rank, dimensions, label

_INDICES = ("cu_seqlens_q", "cu_seqlens_k", "cu_seqlens_new", "block_table", "cache_batch_idx")
_SEED_STEP = 0x9E3779B97F4A7C15 >> 24  # between the dropout seeds of neighbouring shards


def apply(
    run: Callable[[Tensors], Sequence[Tensor]], results: Sequence[str], options: Options,
    tensors: Tensors,
) -> list[Tensor]:  # fmt: skip
    """The `results` of `run` on this rank's shards, as DTensors; rng_state stays plain."""
    sharding = _Sharding(options, tensors)
    local = {name: sharding.local(name, t) for name, t in tensors.items() if name != "rng_state"}
    seed = None
    if options.dropout_p > 0:
        seed = tensors["rng_state"] if "rng_state" in tensors else draw_rng_state(sharding.lead)
        seed = sharding.agree(seed)
        local["rng_state"] = seed + sharding.shard_index() * _SEED_STEP
    outputs = []
    for name, result in zip(results, run(local)):
        if name == "rng_state":
            outputs.append(result if seed is None else seed)
        elif name == "probabilities" and result.dim() == 1:
            outputs.append(result)
        else:
            outputs.append(sharding.whole(name, result))
    return outputs


class _Sharding:
    def __init__(self, options: Options, tensors: Tensors) -> None:
        self.appends = "k_new" in tensors
        lead_name = "k" if self.appends else "q" if "q" in tensors else "qkv"
        lead = tensors[lead_name]
        example = next(name for name, tensor in tensors.items() if isinstance(tensor, DTensor))
        slopes = tensors.get("alibi_slopes")
        self.table = dimensions(tensors, options.cache, slopes is not None and slopes.dim() > 1)
        self.sizes: dict[str, int] = {}
        for name, tensor in tensors.items():
            if (name in VIEWS or name in ("qkv", "kv")) and not isinstance(tensor, DTensor):
                raise ArgumentError(
                    f"{label(example)} is a DTensor, so {label(name)} must be one too, not a "
                    f"{type(tensor).__name__}"
                )
            check_rank(name, tensor.shape, self.table[name])
            if name in PER_SCORE:
                sized = zip(self.table[name], tensor.shape)
                self.table[name] = tuple("1" if size == 1 else full for full, size in sized)
            for dimension, size in zip(self.table[name], tensor.shape):
                if dimension not in self.sizes:
                    self.sizes[dimension] = size
                elif size != self.sizes[dimension]:
                    raise ArgumentError(
                        f"{label(name)}'s {dimension} must be {self.sizes[dimension]}, not {size}: "
                        "beside DTensors, every shape is that of the whole tensor"
                    )
        assert isinstance(lead, DTensor)
        self.lead, self.mesh = lead, lead.device_mesh
        self._choose(tensors, self.table[lead_name])

    def _choose(self, tensors: Tensors, lead_dimensions: tuple[str, ...]) -> None:
        """Sets what each mesh dimension cuts, and how often each KV head is repeated for that."""
        sizes = self.sizes
        heads = sizes["heads"]
        kv_heads = sizes.get("kv_heads", heads)
        # An index tensor's entries would point into another rank's shard.
        indexed = any(name in tensors for name in _INDICES)
        by_batch = not indexed and sizes.get("entries", sizes["batch"]) == sizes["batch"]
        self.cuts: list[str | None] = []
        parts = 1
        for dim, placement in enumerate(self.lead.placements):
            at = placement.dim if type(placement) is Shard else -1
            more = parts * self.mesh.size(dim)
            shares_kv = not self.appends and more % kv_heads == 0
            if at == axis(lead_dimensions, "batch") and by_batch:
                self.cuts.append("batch")
            elif (
                at == axis(lead_dimensions, "heads")
                and heads % more == 0
                and (kv_heads % more == 0 or shares_kv)
            ):
                self.cuts.append("heads")
                parts = more
            else:
                self.cuts.append(None)
        self.repeats = max(parts // kv_heads, 1)

    def placements(self, name: str) -> list[Placement]:
        axes = [None if cut is None else axis(self.table[name], cut) for cut in self.cuts]
        return [Replicate() if at is None else Shard(at) for at in axes]

    def local(self, name: str, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, DTensor):
            tensor = DTensor.from_local(tensor, self.mesh, [Replicate()] * self.mesh.ndim)
        if tensor.device_mesh != self.mesh:
            raise ArgumentError(f"{label(name)} is a DTensor on another mesh than the others")
        wanted = self.placements(name)
        if self.appends and name in ("k", "v"):
            if list(tensor.placements) != wanted:
                raise ArgumentError(
                    f"{name}_cache is a DTensor placed as {tensor.placements}; to append to it, "
                    f"place it as {tuple(wanted)}"
                )
            return tensor.to_local()
        if self.repeats > 1 and "kv_heads" in self.table[name]:
            at = self.table[name].index("kv_heads")
            tensor = self._map_heads(name, tensor, lambda t: t.repeat_interleave(self.repeats, at))
        tensor = tensor.redistribute(self.mesh, wanted)
        if name in ("sinks", "bias"):
            return tensor.to_local(grad_placements=self._gradient_placements(name))
        return tensor.to_local()

    def _gradient_placements(self, name: str) -> list[Placement]:
        """Shards that share a tensor each have a part of its gradient."""
        placed = zip(self.cuts, self.placements(name))
        return [Partial() if cut and p.is_replicate() else p for cut, p in placed]

    def whole(self, name: str, local: Tensor) -> Tensor:
        if name == "dbias":
            sizes = [self.sizes[dimension] for dimension in self.table["bias"]]
            return self._from_local(local, self._gradient_placements("bias"), sizes)
        shape = list(local.shape)
        if "batch" in self.cuts:  # its shards may be uneven
            shape[0] = self.sizes["batch"]
        at, repeated = axis(self.table[name], "heads"), "kv_heads" in self.table[name]
        assert at is not None
        shape[at] = self.sizes["kv_heads"] * self.repeats if repeated else self.sizes["heads"]
        tensor = self._from_local(local, self.placements(name), shape)
        if repeated and self.repeats > 1:
            return self._map_heads(
                name, tensor, lambda t: t.unflatten(-2, (-1, self.repeats)).sum(-2)
            )
        return tensor

    def _from_local(self, local: Tensor, placements: list[Placement], shape: list[int]) -> DTensor:
        strides = [1]
        for size in reversed(shape[1:]):
            strides.insert(0, strides[0] * size)
        return DTensor.from_local(
            local, self.mesh, placements, shape=torch.Size(shape), stride=tuple(strides)
        )

    def _map_heads(
        self, name: str, tensor: DTensor, function: Callable[[Tensor], Tensor]
    ) -> DTensor:
        """`function` of a tensor whose heads every rank has."""
        gathered = [
            Replicate() if cut == "heads" else placement
            for cut, placement in zip(self.cuts, self.placements(name))
        ]
        result = function(tensor.redistribute(self.mesh, gathered))
        assert isinstance(result, DTensor)
        return result

    def agree(self, seed: Tensor) -> Tensor:
        """Ranks that hold the same shard must drop the same entries, whatever their generators."""
        shared = [
            Partial("max") if cut is None and self.mesh.size(dim) > 1 else Replicate()
            for dim, cut in enumerate(self.cuts)
        ]
        return DTensor.from_local(seed, self.mesh, shared).full_tensor()

    def shard_index(self) -> int:
        index = 0
        for dim, cut in enumerate(self.cuts):
            if cut is not None:
                index = index * self.mesh.size(dim) + self.mesh.get_local_rank(dim)
        return index
