"""Tests of padded batches and Triton kernels against unpadded batches on the CPU.

Without a GPU, the kernels run in Triton's interpreter.
"""

from copy import deepcopy

import numpy as np
import pytest
import torch

import cascnet
from cascnet.batching.batch import Batch
from cascnet.data.arrays import Ragged, compute_offsets
from cascnet.models.adoption.forest.batches import build_steps
from cascnet.models.adoption.forest.network import NextUserNet
from cascnet.nn.fused import support
from cascnet.tasks.observed import Examples
from cascnet.utils.devices import set_tf32
from tests.helpers import create_observed_trees, generate_random_tree

pytestmark = pytest.mark.gpu

CPU = torch.device("cpu")
DEVICE = torch.device("cuda") if torch.cuda.is_available() else CPU
FLOAT32_TOLERANCE = 2e-4
TF32_TOLERANCE = 3e-2

# Each tree is an array of parent indices.
SINGLE_NODE = np.array([-1])
CHAIN = np.arange(6) - 1
STAR = np.array([-1, 0, 0, 0, 0])
SMALL_TREES = [CHAIN, SINGLE_NODE, STAR, generate_random_tree(9, np.random.default_rng(0))]
# These trees span several blocks of a kernel.
WIDE_TREE = np.array([-1, 0, *[1] * 90, *range(2, 92), 100])
LONG_TREE = np.array([-1, *range(33), 0, 5, 20])

USER_OPTIONS = {"min_user_cascades": 1}
# Each case is a model's name, its options, and the trees of a batch.
CASES = {
    "deephawkes": ("deephawkes", USER_OPTIONS, SMALL_TREES),
    "deephawkes-wide-tree": (
        "deephawkes",
        USER_OPTIONS | {"hidden_size": 20},
        [WIDE_TREE, LONG_TREE],
    ),
    "deepcas": ("deepcas", USER_OPTIONS | {"walks": 30}, SMALL_TREES),
    "vacas": ("vacas", {"gru_sizes": [20], "latent_size": 8}, SMALL_TREES),
    "casflow": ("casflow", USER_OPTIONS, SMALL_TREES[1:3]),
    "cascn": ("cascn", {}, SMALL_TREES),
    "cascn-long-tree": ("cascn", {}, [LONG_TREE]),
    "cascn-gru": ("cascn", {"encoder": "graph_gru", "order": 3, "hidden_size": 12}, SMALL_TREES),
    "cascn-order-1": ("cascn", {"order": 1, "directed": False}, SMALL_TREES[1:3]),
    "cascn-gcn-lstm": ("cascn", {"encoder": "gcn_lstm"}, SMALL_TREES),
    "cascn-paths": ("cascn", {"encoder": "paths"}, SMALL_TREES),
    "cascnet": ("cascnet", {}, SMALL_TREES),
}
# The other two cases have no Triton kernel.
KERNEL_CASES = [case for case in CASES if case not in ("cascnet", "cascn-gcn-lstm")]


@pytest.fixture(autouse=True)
def constant_noise(monkeypatch):
    """Replace random samples with constants, since they depend on the shape and the device."""
    monkeypatch.setattr(torch, "rand_like", lambda tensor: torch.full_like(tensor, 0.7))
    monkeypatch.setattr(torch, "randn_like", lambda tensor: torch.full_like(tensor, 0.7))


def enable_kernels(monkeypatch):
    pytest.importorskip("triton")
    if DEVICE == CPU:
        monkeypatch.setattr(support, "can_run_kernels", lambda weight: True)


def build_model_and_dataset(case, target="growth"):
    model_name, options, trees = CASES[case]
    torch.manual_seed(0)
    model = cascnet.create_model(model_name, **options).set_task(cascnet.Task(target=target))
    growth = np.arange(1, len(trees) + 1) ** 3
    examples = Examples(create_observed_trees(trees, user_count=500), growth)
    if model_name == "cascnet":
        training_examples = model.task.select(cascnet.simulate(50)).examples
        model.learn(training_examples, training_examples)
    else:
        model.learn(examples, examples)
    return model, model.build_labeled_dataset(examples)


def run_training_step(model, dataset, device, is_padded, allow_tf32=False):
    """Return the predictions, the loss and every parameter's gradient for one training step."""
    model = deepcopy(model).to(device).train()
    (batch,) = dataset.create_loader([np.arange(len(dataset))[::-1]], device, is_padded)
    with set_tf32(allow_tf32):
        outputs = []
        model.register_forward_hook(lambda module, inputs, output: outputs.append(output))
        loss = model.training_step(batch)
        loss.backward()
    predictions = getattr(outputs[0], "log_growth", outputs[0])[: len(dataset)]
    return {"predictions": predictions, "loss": loss} | get_gradients(model)


def get_gradients(module):
    return {
        name: parameter.grad.to_dense()
        for name, parameter in module.named_parameters()
        if parameter.requires_grad
    }


def assert_relatively_close(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        error = (actual[name].cpu() - tensor).norm()
        assert error <= tolerance * tensor.norm() + 1e-9, (name, error / tensor.norm())


@pytest.mark.parametrize("case", CASES)
def test_padded_step_equals_unpadded_step(case, monkeypatch):
    monkeypatch.setenv("CASCNET_KERNELS", "off")
    model, dataset = build_model_and_dataset(case)
    expected = run_training_step(model, dataset, CPU, is_padded=False)
    actual = run_training_step(model, dataset, DEVICE, is_padded=True)
    assert_relatively_close(actual, expected, FLOAT32_TOLERANCE)


def test_padded_classification_step_equals_unpadded_step():
    model, dataset = build_model_and_dataset("deephawkes", target="double")
    expected = run_training_step(model, dataset, CPU, is_padded=False)
    actual = run_training_step(model, dataset, DEVICE, is_padded=True)
    assert_relatively_close(actual, expected, FLOAT32_TOLERANCE)


@pytest.mark.parametrize("case", KERNEL_CASES)
def test_kernel_step_equals_torch_step(case, monkeypatch):
    model, dataset = build_model_and_dataset(case)
    expected = run_training_step(model, dataset, CPU, is_padded=False)
    enable_kernels(monkeypatch)
    # The interpreter runs every program, so it gets fewer padding cascades.
    monkeypatch.setattr("cascnet.batching.collator.MIN_BUCKET_LENGTH", len(dataset) + 1)
    modules = deepcopy(model).to(DEVICE).modules()
    layers = [module for module in modules if hasattr(module, "uses_kernel")]
    assert layers
    assert all(layer.uses_kernel for layer in layers)
    actual = run_training_step(model, dataset, DEVICE, is_padded=True)
    assert_relatively_close(actual, expected, FLOAT32_TOLERANCE)
    if DEVICE != CPU:
        actual = run_training_step(model, dataset, DEVICE, is_padded=True, allow_tf32=True)
        assert_relatively_close(actual, expected, TF32_TOLERANCE)


@pytest.mark.parametrize("hidden_size", [50, 128])
def test_sequence_kernel_equals_torch_path_in_forest(hidden_size, monkeypatch):
    torch.manual_seed(0)
    network = NextUserNet(hidden_size, dropout=0, context=False, shortcut=False)
    network.read.set_vocabulary(np.arange(5))
    network.chosen.requires_grad_(False)
    tokens = Ragged(np.array([1, 2, 3, 4, 5, 2, 1, 2]), compute_offsets(np.array([5, 1, 2])))
    grad_output = torch.randn(8, hidden_size)

    def compute_states(device):
        module = deepcopy(network).to(device)
        with set_tf32(False):
            states = module.compute_states(Batch(steps=build_steps(tokens)).to(device).steps)
            states.backward(grad_output.to(device))
        return {"states": states} | get_gradients(module)

    expected = compute_states(CPU)
    enable_kernels(monkeypatch)
    assert_relatively_close(compute_states(DEVICE), expected, FLOAT32_TOLERANCE)
