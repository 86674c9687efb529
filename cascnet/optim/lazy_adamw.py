"""AdamW for dense and sparse gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from cascnet.optim.gradients import sum_repeated_rows


class LazyAdamW(torch.optim.Optimizer):
    """AdamW that leaves a row of a table unchanged in the steps where the row has no gradient.

    A step never waits for the device, so it can be captured as a CUDA graph.
    """

    # Tells `GradScaler` to pass its results as the attributes `grad_scale` and `found_inf`.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: Iterable[Tensor] | list[dict[str, Any]],
        lr: float = 1e-3,
        betas: tuple[float, ...] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults)
        self._uploaded_rates: dict[int, float] = {}
        self._rate_tensors: dict[int, Tensor] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # Resume files of release 0.1.0 lack these options.
            group.setdefault("betas", self.defaults["betas"])
            group.setdefault("eps", self.defaults["eps"])

    def upload_learning_rates(self) -> None:
        """Copy each changed `lr` into the tensor that a captured step reads."""
        for index, group in enumerate(self.param_groups):
            if index not in self._rate_tensors:
                self._rate_tensors[index] = torch.empty((), device=group["params"][0].device)
            if self._uploaded_rates.get(index) != group["lr"]:
                self._uploaded_rates[index] = group["lr"]
                self._rate_tensors[index].fill_(group["lr"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters, and return the result of `closure` if there is one."""
        loss = closure() if closure else None
        self.upload_learning_rates()
        with torch.no_grad():
            for index, group in enumerate(self.param_groups):
                self._update_group(group, self._rate_tensors[index])
        return loss

    def _update_group(self, group: dict[str, Any], learning_rate: Tensor) -> None:
        updates = []
        sparse_updates = []
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            state = self._get_state(parameter)
            tensors = [parameter, state["exp_avg"], state["exp_avg_sq"]]
            if parameter.grad.is_sparse:
                row_sums = sum_repeated_rows(parameter.grad)
                # Each repeat of a row gets the full gradient, and writes back the same values.
                gradient = row_sums.values.index_select(0, row_sums.sum_indices)
                selections = [tensor.index_select(0, row_sums.rows) for tensor in tensors]
                updates.append((*selections, gradient, state["step"]))
                sparse_updates.append((row_sums.rows, tensors, selections))
            else:
                updates.append((*tensors, parameter.grad, state["step"]))
        if not updates:
            return
        values, exp_avgs, exp_avg_sqs, gradients, steps = map(list, zip(*updates, strict=True))
        beta1, beta2 = group["betas"]
        adamw(
            params=values,
            grads=gradients,
            exp_avgs=exp_avgs,
            exp_avg_sqs=exp_avg_sqs,
            max_exp_avg_sqs=[],
            state_steps=steps,
            fused=True,
            grad_scale=getattr(self, "grad_scale", None),
            found_inf=getattr(self, "found_inf", None),
            amsgrad=False,
            maximize=False,
            beta1=beta1,
            beta2=beta2,
            eps=group["eps"],
            lr=learning_rate,
            weight_decay=group["weight_decay"],
        )
        for rows, tensors, selections in sparse_updates:
            for tensor, selection in zip(tensors, selections, strict=True):
                tensor.index_copy_(0, rows, selection)

    def _get_state(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), device=parameter.device)
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        state["step"] = state["step"].to(parameter.device)  # It is on the host after loading.
        return state
