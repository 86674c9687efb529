"""Jobs that share a device. Without a GPU, they switch threads at the end of each epoch."""

import os
import signal
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from cascnet.models.neural.deephawkes import DeepHawkes
from cascnet.training.gpu_sharing import run_concurrently, wait_for_event
from tests.helpers import fit_from_config, split_cascades

pytestmark = pytest.mark.gpu

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SLOW_EVENT = SimpleNamespace(synchronize=partial(time.sleep, 0.01))


@pytest.fixture(scope="module")
def splits(simulated):
    return split_cascades(simulated if DEVICE.type == "cuda" else simulated.take(np.arange(200)))


def train_weights(splits, model, seed, epoch_log=None):
    def finish_epoch(trainer, module):
        if epoch_log is not None:
            epoch_log.append(seed)
            wait_for_event(SLOW_EVENT)

    trainer = {"max_epochs": 3, "deterministic": True}
    fit = {"batch_size": 12, "cuda_graphs": "auto"}
    sections = {"model": model, "seed": seed, "trainer": trainer, "fit": fit}
    callback = LambdaCallback(on_train_epoch_end=finish_epoch)
    return fit_from_config(sections, splits, [callback]).model.state_dict()


def test_concurrent_jobs_match_sequential_jobs(splits):
    models = [{"name": "deephawkes"}, {"name": "cascnet", "cuts": 2}] * 2
    if DEVICE.type == "cuda":
        models += [{"name": name} for name in ("deepcas", "cascn", "vacas", "casflow")]
    epoch_log = []
    cpu_rng_state = torch.get_rng_state()
    jobs = [
        partial(train_weights, splits, model, seed, epoch_log) for seed, model in enumerate(models)
    ]
    results = run_concurrently(jobs, DEVICE)
    assert epoch_log != sorted(epoch_log, key=epoch_log.index), "The jobs did not overlap."
    assert torch.equal(torch.get_rng_state(), cpu_rng_state)
    assert not torch.are_deterministic_algorithms_enabled()
    for seed, model in enumerate(models):
        torch.testing.assert_close(
            results[seed], train_weights(splits, model, seed), rtol=0, atol=0
        )


def test_seeds_share_prepared_data_and_other_options_do_not(splits, monkeypatch):
    bin_counts = []
    prepare = DeepHawkes.prepare

    def record_preparation(model, observed):
        bin_counts.append(model.pool.bin_count)
        return prepare(model, observed)

    monkeypatch.setattr(DeepHawkes, "prepare", record_preparation)
    models = [{"name": "deephawkes", "time_bins": count} for count in (6, 6, 3)]
    jobs = [partial(train_weights, splits, model, seed) for seed, model in enumerate(models)]
    run_concurrently(jobs, DEVICE)
    assert sorted(bin_counts) == [3, 3, 6, 6]  # The training and the validation split.


def test_keyboard_interrupt_reaches_every_job(request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, previous_handler))
    started_jobs = []
    interrupted_jobs = []

    def wait_until_interrupted(index):
        started_jobs.append(index)
        if len(started_jobs) == 3:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
        try:
            for _ in range(1000):
                wait_for_event(SLOW_EVENT)
        except KeyboardInterrupt:
            interrupted_jobs.append(index)
            raise

    with pytest.raises(KeyboardInterrupt):
        run_concurrently([partial(wait_until_interrupted, index) for index in range(3)], DEVICE)
    assert sorted(interrupted_jobs) == [0, 1, 2]
