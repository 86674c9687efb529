"""Running means of the terms of the training loss."""

import torch
from torch import Tensor


class LossMeter:
    """Accumulates named losses in place on their device, so that a captured step can update it."""

    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._step_count: Tensor | None = None

    def add_losses(self, losses: dict[str, Tensor]) -> None:
        """Add the scalar losses of one step. A name that a step omits counts as 0."""
        for name, loss in losses.items():
            if name not in self._sums:
                self._sums[name] = torch.zeros((), device=loss.device)
            if self._step_count is None:
                self._step_count = torch.zeros((), device=loss.device)
            self._sums[name].add_(loss.detach().reshape(()))
        if self._step_count is not None:
            self._step_count.add_(1)

    def compute_means(self, prefix: str) -> dict[str, Tensor]:
        """Return the mean of each loss since the last reset, under `prefix` and its name."""
        if self._step_count is None:
            return {}
        step_count = self._step_count.clamp(min=1)
        return {prefix + name: total / step_count for name, total in self._sums.items()}

    def reset_sums(self) -> None:
        """Set all sums to 0, keeping their memory."""
        for tensor in (*self._sums.values(), self._step_count):
            if tensor is not None:
                tensor.zero_()
