"""Tests of the context managers that change torch's global settings."""

import pytest
import torch

from cascnet.utils.devices import enable_deterministic_inference, set_tf32


def get_tf32_settings():
    """Read the settings as Lightning does on a GPU. torch raises if they are inconsistent."""
    return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("initial_precision", ["highest", "high", "medium"])
@pytest.mark.parametrize(("is_enabled", "expected_precision"), [(True, "high"), (False, "highest")])
def test_tf32_settings_are_consistent_and_restored(
    initial_precision, is_enabled, expected_precision
):
    torch.set_float32_matmul_precision(initial_precision)
    try:
        with set_tf32(is_enabled):
            assert get_tf32_settings() == (expected_precision, is_enabled)
            assert (torch.backends.cudnn.rnn.fp32_precision == "tf32") == is_enabled
        assert get_tf32_settings() == (initial_precision, True)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("was_deterministic", [False, True])
def test_cuda_inference_is_deterministic_and_restores_setting(was_deterministic):
    torch.use_deterministic_algorithms(was_deterministic)
    try:
        with enable_deterministic_inference(torch.nn.Identity(), torch.device("cuda")):
            assert torch.are_deterministic_algorithms_enabled()
            assert not torch.is_grad_enabled()
        assert torch.are_deterministic_algorithms_enabled() == was_deterministic
        assert not torch.is_deterministic_algorithms_warn_only_enabled()
    finally:
        torch.use_deterministic_algorithms(False)
