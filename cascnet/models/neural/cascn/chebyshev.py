"""Chebyshev graph convolution, and CasCN's recurrent cells built on it."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from cascnet.models.neural.cascn import cpu_recurrence
from cascnet.models.neural.cascn.snapshots import Snapshots
from cascnet.nn.fused import support

# Weights are initialized uniformly between -INIT_BOUND and INIT_BOUND.
INIT_BOUND = 0.1


class ChebyshevBasis(NamedTuple):
    """The Chebyshev polynomials of each cascade's scaled Laplacian.

    Attributes:
        polynomials: The matrices, `[batch_size, node_count, order, node_count]`.
        columns: Their products with the column that each snapshot adds to the adjacency matrix,
            `[batch_size, step_count, node_count, order]`.
    """

    polynomials: Tensor
    columns: Tensor


def compute_chebyshev_basis(snapshots: Snapshots, order: int) -> ChebyshevBasis:
    """Evaluate the first `order` Chebyshev polynomials at each scaled Laplacian."""
    laplacian = snapshots.laplacian
    identity = torch.eye(laplacian.shape[1], device=laplacian.device).expand_as(laplacian)
    terms = [identity, laplacian]
    while len(terms) < order:
        # T[k] = 2 S T[k - 1] - T[k - 2]
        terms.append(torch.baddbmm(terms[-2], laplacian, terms[-1], beta=-1, alpha=2))
    polynomials = torch.stack(terms[:order], dim=2)
    cascade_indices = torch.arange(len(laplacian), device=laplacian.device)[:, None]
    return ChebyshevBasis(polynomials, polynomials[cascade_indices, :, :, snapshots.event_parent])


class SnapshotConvolution(nn.Module):
    """The Chebyshev convolution of each snapshot's adjacency matrix, whose rows are node features.

    A snapshot adds one column to the previous one, so the results are a cumulative sum.
    """

    def __init__(self, max_nodes: int, output_size: int, order: int) -> None:
        super().__init__()
        self.order = order
        self.weight = _create_uniform_parameter(max_nodes, order, output_size)
        self.bias = nn.Parameter(torch.zeros(output_size))

    def forward(self, snapshots: Snapshots) -> Tensor:
        """Return the node outputs, `[batch_size, step_count, node_count, output_size]`."""
        with torch.autocast(self.bias.device.type, enabled=False):
            columns = compute_chebyshev_basis(snapshots, self.order).columns
            step_count = columns.shape[1]
            return (columns @ self.weight[:step_count]).cumsum(1) + self.bias


class GraphRecurrence(nn.Module):
    """An LSTM or GRU with one state per node, whose gates are graph convolutions.

    Both cells are computed from four gates. For the LSTM they are input, forget, output and
    candidate. For the GRU they are reset, update, and the candidate's input and recurrent terms.

    Args:
        cell: The type of the recurrent cell.
        max_nodes: The maximum number of events per cascade.
        hidden_size: The size of each node's state.
        order: The number of Chebyshev terms.
    """

    def __init__(
        self, cell: Literal["lstm", "gru"], max_nodes: int, hidden_size: int, order: int
    ) -> None:
        super().__init__()
        self.is_lstm = cell == "lstm"
        self.hidden_size = hidden_size
        self.order = order
        gate_size = (4 if self.is_lstm else 3) * hidden_size
        self.inputs = SnapshotConvolution(max_nodes, gate_size, order)
        self.weight = _create_uniform_parameter(order * hidden_size, gate_size)

    @property
    def uses_kernel(self) -> bool:
        """Whether `forward` runs the Triton kernels."""
        return (
            self.hidden_size <= support.MAX_GRAPH_HIDDEN_SIZE
            and self.order <= support.MAX_GRAPH_ORDER
            and support.can_run_kernels(self.weight)
        )

    def forward(self, snapshots: Snapshots) -> Tensor:
        """Return the sum of each snapshot's states, `[batch_size, step_count, hidden_size]`."""
        step_count = snapshots.event_parent.shape[1]
        input_weight = self.inputs.weight[:step_count]
        bias: Tensor = self.inputs.bias
        weight: Tensor = self.weight
        if not self.is_lstm:
            # The reset gate scales only the candidate's recurrent term, so it is a fourth gate.
            input_weight = nn.functional.pad(input_weight, (0, self.hidden_size))
            bias = nn.functional.pad(bias, (0, self.hidden_size))
            reset_and_update, candidate = weight.split(2 * self.hidden_size, dim=1)
            weight = torch.cat([reset_and_update, torch.zeros_like(candidate), candidate], dim=1)

        implementation = run_recurrence
        if self.uses_kernel:
            from cascnet.models.neural.cascn import triton_recurrence

            implementation = triton_recurrence.run_recurrence
        elif weight.is_cpu and weight.dtype == torch.float32:
            implementation = cpu_recurrence.run_recurrence
        with torch.autocast(weight.device.type, enabled=False):
            polynomials, columns = compute_chebyshev_basis(snapshots, self.order)
            return implementation(
                input_weight, bias, weight, polynomials, columns, snapshots, self.is_lstm
            )


def run_recurrence(
    input_weight: Tensor,
    bias: Tensor,
    weight: Tensor,
    polynomials: Tensor,
    columns: Tensor,
    snapshots: Snapshots,
    is_lstm: bool,
) -> Tensor:
    """Run the graph recurrence with torch's operators, one snapshot at a time.

    Args:
        input_weight: The weight of the input convolution, `[step_count, order, 4 * hidden_size]`.
        bias: The bias of the gates, `[4 * hidden_size]`.
        weight: The weight of the recurrent convolution, `[order * hidden_size, 4 * hidden_size]`.
        polynomials: See `ChebyshevBasis`.
        columns: See `ChebyshevBasis`.
        snapshots: Provides the multiplicity of each node.
        is_lstm: Whether the cell is an LSTM or a GRU.

    Returns:
        The sum of the states in each snapshot, `[batch_size, step_count, hidden_size]`. Its values
        at padding steps are finite, and otherwise unspecified.
    """
    batch_size, node_count = polynomials.shape[:2]
    state = bias.new_zeros(batch_size, node_count, len(bias) // 4)
    memory = state
    input_gates = bias
    state_sums = []
    for column, step_weight in zip(columns.unbind(1), input_weight, strict=True):
        input_gates = input_gates + column @ step_weight
        terms = (polynomials.flatten(1, 2) @ state).view(batch_size, node_count, -1)
        gates = (input_gates + terms @ weight).chunk(4, dim=2)
        if is_lstm:
            input_gate, forget_gate, output_gate, candidate = gates
            memory = forget_gate.sigmoid() * memory + input_gate.sigmoid() * candidate.tanh()
            state = output_gate.sigmoid() * memory.tanh()
        else:
            reset_gate, update_gate, input_term, recurrent_term = gates
            candidate = (input_term + reset_gate.sigmoid() * recurrent_term).tanh()
            state = torch.lerp(candidate, state, update_gate.sigmoid())
        state_sums.append(snapshots.multiplicity[:, None] @ state)
    return torch.cat(state_sums, dim=1)


def _create_uniform_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-INIT_BOUND, INIT_BOUND))
