"""Operations on gradients that may be sparse: clipping, and averaging over processes."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, distributed


class RowSums(NamedTuple):
    """A sparse gradient in which the entries of each row have been added up.

    Attributes:
        rows: The row index of each entry, `[entry_count]`.
        values: Each row's sum in one of its entries and 0 in the others, `[entry_count, ...]`.
        sum_indices: For each entry, the entry that holds the sum of its row, `[entry_count]`.
    """

    rows: Tensor
    values: Tensor
    sum_indices: Tensor


def sum_repeated_rows(gradient: Tensor) -> RowSums:
    """Add up the entries of a sparse gradient that belong to the same row.

    Unlike `coalesce`, this keeps every shape, so the host does not wait for a GPU.
    """
    rows = gradient._indices()[0]
    values = gradient._values()
    entries = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
    sum_indices = entries.new_empty(len(gradient)).scatter_(0, rows, entries).index_select(0, rows)
    return RowSums(rows, torch.zeros_like(values).index_add_(0, sum_indices, values), sum_indices)


def clip_gradients(parameters: Iterable[Tensor], limit: float, by_value: bool = False) -> None:
    """Clip the joint norm of dense and sparse gradients, or each of their values, to `limit`."""
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            values = parameter.grad._values()
            gradients.append(values.copy_(sum_repeated_rows(parameter.grad).values))
        else:
            gradients.append(parameter.grad)
    if by_value:
        for gradient in gradients:
            gradient.clamp_(-limit, limit)
    else:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))


def average_dense_gradient(parameter: Tensor) -> None:
    """Average the gradient of `parameter` over all processes, where a missing one counts as 0."""
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    distributed.all_reduce(parameter.grad.div_(distributed.get_world_size()))


def average_sparse_gradient(parameter: Tensor) -> None:
    """Average the sparse gradient of `parameter` over all processes.

    NCCL reduces only dense tensors, so the rows that each process used are gathered as such. The
    cost does not depend on the size of the table.
    """
    if parameter.grad is None:
        rows = parameter.new_empty(0, dtype=torch.long)
        values = parameter.detach()[:0]
    else:
        rows = parameter.grad._indices()[0]
        values = parameter.grad._values()
    row_counts = torch.cat(_gather_tensors(rows.new_tensor([len(rows)]))).tolist()
    parameter.grad = torch.sparse_coo_tensor(
        _concatenate_shards(rows, row_counts)[None],
        _concatenate_shards(values, row_counts) / distributed.get_world_size(),
        parameter.shape,
        check_invariants=False,
    )


def _concatenate_shards(shard: Tensor, row_counts: list[int]) -> Tensor:
    """Concatenate the shards of all processes, whose lengths are `row_counts`."""
    padding = shard.new_zeros(max(row_counts) - len(shard), *shard.shape[1:])
    padded_shards = _gather_tensors(torch.cat([shard, padding]))
    pairs = zip(padded_shards, row_counts, strict=True)
    return torch.cat([padded_shard[:row_count] for padded_shard, row_count in pairs])


def _gather_tensors(tensor: Tensor) -> list[Tensor]:
    tensors = [torch.empty_like(tensor) for _ in range(distributed.get_world_size())]
    distributed.all_gather(tensors, tensor)
    return tensors
