"""GRUs over trees and sequences. Each uses a compiled recurrence if one supports its size."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from cascnet.batching.sequences import Sequences
from cascnet.batching.trees import Levels, Trees
from cascnet.nn.fused import support
from cascnet.nn.fused.gru_cpu import CompiledGRU
from cascnet.nn.level_gru import restore_batch_order, run_level_gru, sort_by_level

# `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`, in that order.
GRUWeights = Sequence[Tensor]


class TreeGRU(nn.GRUCell):
    """A GRU whose state at each node of a tree encodes the path from the root to that node."""

    @property
    def uses_kernel(self) -> bool:
        """Whether the recurrence over `Trees` runs as a Triton kernel."""
        is_supported_size = self.hidden_size <= support.MAX_TREE_HIDDEN_SIZE
        return is_supported_size and support.can_run_kernels(self.weight_hh)

    def forward(self, inputs: Tensor, layout: Trees | Sequences) -> Tensor:  # type: ignore[override]
        """Map `inputs`, `[node_count, input_size]`, to states, `[node_count, hidden_size]`.

        A sequence is a tree without branches. The states of padding rows are finite, and otherwise
        unspecified.
        """
        weights = [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]
        if isinstance(layout, Sequences):
            return run_sequence_gru(inputs, [weights], layout)

        if self.uses_kernel:
            from cascnet.nn.fused.tree_gru import FusedTreeGRU

            input_gates = nn.functional.linear(inputs, self.weight_ih, self.bias_ih).float()
            return FusedTreeGRU.apply(
                input_gates, self.weight_hh, self.bias_hh, layout.ptr, layout.parent
            )

        levels = layout.compute_levels()
        if support.can_run_compiled_gru(self.weight_hh):
            return _run_compiled_gru(inputs, weights, levels)
        states = run_level_gru(sort_by_level(inputs, levels), weights, levels.sizes, levels.parent)
        return restore_batch_order(states, levels)


class SequenceGRU(nn.GRU):
    """One layer of `torch.nn.GRU` over `Sequences`. On CUDA, cuDNN is the kernel's fallback."""

    @property
    def uses_kernel(self) -> bool:
        """Whether the recurrence runs as a Triton kernel."""
        return _can_run_sequence_kernel(self.get_parameter("weight_hh_l0"))

    def forward(self, inputs: Tensor, sequences: Sequences) -> Tensor:  # type: ignore[override]
        """Map `[row_count, input_size]` to `[row_count, direction_count * hidden_size]`."""
        if inputs.is_cuda and not self.uses_kernel:
            levels, _ = sequences.levels
            packed_inputs = PackedSequence(
                sort_by_level(inputs, levels), torch.tensor(levels.sizes)
            )
            packed_states, _ = super().forward(packed_inputs)
            return restore_batch_order(packed_states.data, levels)
        return run_sequence_gru(inputs, self.all_weights, sequences)


class BiGRUStack(nn.Module):
    """Stacked bidirectional GRUs that embed a cascade as the last layer's two final states.

    Attributes:
        output_size: The size of an embedding, which is twice the last of `hidden_sizes`.
    """

    def __init__(self, input_size: int, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for hidden_size in hidden_sizes:
            self.layers.append(SequenceGRU(input_size, hidden_size, bidirectional=True))
            input_size = 2 * hidden_size
        self.output_size = input_size

    def forward(self, inputs: Tensor, sequences: Sequences) -> Tensor:
        """Map `inputs`, `[row_count, input_size]`, to embeddings, `[batch_size, output_size]`."""
        states = inputs
        for layer in self.layers:
            states = layer(states, sequences)
        forward_states, reverse_states = states.chunk(2, 1)
        final_forward_state = sequences.select_last(forward_states)
        final_reverse_state = sequences.select_first(reverse_states)
        return torch.cat([final_forward_state, final_reverse_state], 1)


def run_sequence_gru(
    inputs: Tensor, direction_weights: Sequence[GRUWeights], sequences: Sequences
) -> Tensor:
    """Return the states of one GRU layer, `[row_count, direction_count * hidden_size]`.

    Args:
        inputs: `[row_count, input_size]`.
        direction_weights: The weights of the forward direction, and optionally of the reverse one.
        sequences: The assignment of rows to cascades.
    """
    _, forward_weight_hh, _, _ = direction_weights[0]
    if _can_run_sequence_kernel(forward_weight_hh):
        return _run_sequence_kernel(inputs, direction_weights, sequences)

    direction_levels = sequences.levels[: len(direction_weights)]
    if support.can_run_compiled_gru(forward_weight_hh):
        states = [
            _run_compiled_gru(inputs, weights, levels)
            for weights, levels in zip(direction_weights, direction_levels, strict=True)
        ]
        return torch.cat(states, 1)

    # The directions have equal level sizes, so they run as one batched recurrence.
    level_sizes = direction_levels[0].sizes
    sorted_inputs = _stack_tensors([sort_by_level(inputs, levels) for levels in direction_levels])
    sorted_states = run_level_gru(sorted_inputs, _stack_weights(direction_weights), level_sizes)
    states = [
        restore_batch_order(direction_states, levels)
        for direction_states, levels in zip(sorted_states, direction_levels, strict=True)
    ]
    return torch.cat(states, 1)


def _run_sequence_kernel(
    inputs: Tensor, direction_weights: Sequence[GRUWeights], sequences: Sequences
) -> Tensor:
    from cascnet.nn.fused.sequence_gru import FusedSequenceGRU

    weight_ih, weight_hh, bias_ih, bias_hh = _stack_weights(direction_weights)
    input_gates = nn.functional.linear(inputs, weight_ih.flatten(0, 1), bias_ih.flatten())
    input_gates = input_gates.float().unflatten(1, bias_ih.shape)
    return FusedSequenceGRU.apply(input_gates, weight_hh, bias_hh, sequences.ptr).flatten(1)


def _run_compiled_gru(inputs: Tensor, weights: GRUWeights, levels: Levels) -> Tensor:
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    input_gates = nn.functional.linear(inputs, weight_ih, bias_ih).float()
    return CompiledGRU.apply(input_gates, weight_hh, bias_hh, levels, torch.is_grad_enabled())


def _can_run_sequence_kernel(weight_hh: Tensor) -> bool:
    is_supported_size = weight_hh.shape[-1] <= support.MAX_SEQUENCE_HIDDEN_SIZE
    return is_supported_size and support.can_run_kernels(weight_hh)


def _stack_weights(direction_weights: Sequence[GRUWeights]) -> GRUWeights:
    """Stack each of the four weights along a new leading axis of directions."""
    return [_stack_tensors(tensors) for tensors in zip(*direction_weights, strict=True)]


def _stack_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """Stack `tensors`, without a copy if there is only one."""
    return tensors[0][None] if len(tensors) == 1 else torch.stack(list(tensors))
