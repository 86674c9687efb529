"""A dropout layer that is faster on the CPU than `torch.nn.Dropout`."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Dropout whose mask is computed from uniform samples.

    A CPU draws these several times as fast as the Bernoulli samples of `torch.nn.Dropout`.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        """In training, zero each element with probability `p` and divide the others by `1 - p`."""
        if not self.training or self.p == 0:
            return inputs
        scaled_keep_mask = torch.rand_like(inputs).ge_(self.p).div_(1 - self.p)
        return inputs * scaled_keep_mask
