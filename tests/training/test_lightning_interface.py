"""Models under a user's own `Trainer`, beyond what the contract suite checks for each of them."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, StochasticWeightAveraging, WeightAveraging
from torch_geometric.loader import DataLoader

import cascnet
from cascnet import CascadeDataModule, CascnetError
from cascnet.models import DeepHawkes

OPTIONS = {"hidden_size": 4, "embedding_size": 4, "min_user_cascades": 1, "dropout": 0.0}


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


@pytest.fixture
def datamodule(cascades):
    return CascadeDataModule(cascades)


def create_trainer(*callbacks, max_epochs=2, **options):
    return Trainer(
        accelerator="cpu",
        max_epochs=max_epochs,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=any(isinstance(callback, ModelCheckpoint) for callback in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


def create_seeded_model(model_class=DeepHawkes):
    torch.manual_seed(0)
    return model_class(**OPTIONS)


@pytest.fixture(scope="module")
def checkpoint_path(cascades, tmp_path_factory):
    """The first of three epochs with SGD and a cosine schedule."""
    directory = tmp_path_factory.mktemp("checkpoints")
    model = create_seeded_model().configure_training(optimizer="sgd", scheduler="cosine")
    callback = ModelCheckpoint(directory, "{epoch}", save_top_k=-1)
    create_trainer(callback, max_epochs=3).fit(model, datamodule=CascadeDataModule(cascades))
    return directory / "epoch=0.ckpt"


def test_resume_restores_training_settings_and_batch_order(datamodule, checkpoint_path):
    model = DeepHawkes(**OPTIONS)
    create_trainer(max_epochs=3).fit(model, datamodule=datamodule, ckpt_path=checkpoint_path)
    expected = DeepHawkes.load_from_checkpoint(checkpoint_path.with_name("epoch=2.ckpt"))
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_resume_with_other_task_or_optimizer_raises_error(cascades, datamodule, checkpoint_path):
    with pytest.raises(CascnetError, match="another task, split or data set"):
        other_datamodule = CascadeDataModule(cascades, observe="30min")
        create_trainer().fit(DeepHawkes(**OPTIONS), other_datamodule, ckpt_path=checkpoint_path)
    with pytest.raises(CascnetError, match="the state of sgd"):
        model = DeepHawkes(**OPTIONS).configure_training(optimizer="adam")
        create_trainer().fit(model, datamodule, ckpt_path=checkpoint_path)


def test_other_split_excludes_learned_cascades(cascades, datamodule, checkpoint_path):
    model = cascnet.load(checkpoint_path)
    shuffled_datamodule = CascadeDataModule(cascades, split={"method": "random"})
    (metrics,) = create_trainer().test(model, shuffled_datamodule, verbose=False)
    splits = datamodule.get_training_data().splits
    learned_ids = {*splits.train.observed.ids, *splits.val.observed.ids}
    test_ids = set(shuffled_datamodule.get_training_data().splits.test.observed.ids)
    assert 0 < metrics["test_n"] == len(test_ids - learned_ids) < len(test_ids)
    with pytest.raises(CascnetError, match="has learned from"):
        create_trainer().fit(model, shuffled_datamodule)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"observe": "2h"}, "cannot be used for observe 2h"), ({"target": "double"}, "task.target")],
)
def test_evaluation_on_other_task_raises_error(cascades, checkpoint_path, options, message):
    with pytest.raises(CascnetError, match=message):
        create_trainer().test(cascnet.load(checkpoint_path), CascadeDataModule(cascades, **options))


def test_fit_of_loaded_model_fine_tunes_in_training_mode(checkpoint_path):
    model = cascnet.load(checkpoint_path)
    user_count = len(model.users.keys)
    create_trainer().fit(model, CascadeDataModule(cascnet.simulate(100, users=500, seed=5)))
    assert model.training
    assert len(model.users.keys) > user_count


def test_weight_averaging_callback_receives_initialized_model(datamodule):
    model = create_seeded_model()
    callback = StochasticWeightAveraging(1e-3, swa_epoch_start=2, device="cpu")
    create_trainer(callback, max_epochs=3).fit(model, datamodule)
    assert callback.n_averaged == 2
    torch.testing.assert_close(model.users.weight, callback._average_model.users.weight)


def test_checkpoint_keeps_averaged_weights(datamodule, tmp_path):
    model = create_seeded_model()
    checkpoint = ModelCheckpoint(tmp_path)
    create_trainer(WeightAveraging(), checkpoint).fit(model, datamodule)
    loaded_model = cascnet.load(checkpoint.best_model_path)
    torch.testing.assert_close(loaded_model.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_subclass_logs_epoch_mean_in_fit_and_validate(datamodule):
    class LoggingHawkes(DeepHawkes):
        def validation_step(self, batch, batch_idx):
            super().validation_step(batch, batch_idx)
            self.log("val_size", batch.size.float().mean())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    model = create_seeded_model(LoggingHawkes)
    model.inference_batch_size = 5
    trainer = create_trainer()
    trainer.fit(model, datamodule)
    expected = datamodule.get_training_data().splits.val.observed.size.mean()
    assert trainer.callback_metrics["val_size"].item() == pytest.approx(expected)
    (metrics,) = trainer.validate(model, datamodule, verbose=False)
    assert metrics["val_size"] == pytest.approx(expected)


def test_subclass_that_fixes_base_option_reloads(datamodule, tmp_path):
    class NarrowHawkes(DeepHawkes):
        def __init__(self, scale, **options):
            super().__init__(hidden_size=3, **options)
            self.scale = scale

    model = NarrowHawkes(2.0, time_bins=2).initialize(datamodule)
    model.save(tmp_path)
    loaded_model = cascnet.load(tmp_path)
    assert dict(loaded_model.hparams) == {"scale": 2.0, "time_bins": 2}
    assert loaded_model.predict(datamodule.cascades).equals(model.predict(datamodule.cascades))


def test_pyg_loader_trains_alike_in_torch_loop_and_trainer(datamodule):
    model = create_seeded_model().initialize(datamodule)
    model.configure_training({"lr": 0.01, "user_lr": None, "weight_decay": 0}, "adam")
    loader = DataLoader(datamodule.get_datasets(model).train, batch_size=32)
    loop_model = deepcopy(model)
    optimizer = torch.optim.Adam(loop_model.parameters(), lr=0.01)
    for batch in loader:
        optimizer.zero_grad()
        loop_model.compute_loss(batch).total.backward()
        optimizer.step()
    create_trainer(max_epochs=1, limit_val_batches=0).fit(model, loader)
    torch.testing.assert_close(model.state_dict(), loop_model.state_dict(), rtol=0, atol=0)


def test_cascnet_learns_in_torch_loop(datamodule):
    torch.manual_seed(0)
    model = cascnet.create_model("cascnet", cuts=1).initialize(datamodule)
    dataset = datamodule.get_datasets(model).train
    batch = dataset[np.arange(len(dataset))]
    initial_loss = model.eval().compute_validation_loss(batch).total
    optimizer = torch.optim.Adam(model.train().parameters(), lr=3e-3)
    for _ in range(30):
        optimizer.zero_grad()
        model.compute_loss(batch).total.backward()
        optimizer.step()
    assert model.eval().compute_validation_loss(batch).total < 0.7 * initial_loss


def test_misuse_raises_error(cascades, datamodule):
    with pytest.raises(CascnetError, match="has not been fitted"):
        DeepHawkes().predict(cascades)
    with pytest.raises(CascnetError, match="Unknown precision '64-true'"):
        create_trainer(precision="64-true").fit(DeepHawkes(), datamodule)
    with pytest.raises(CascnetError, match="a CascadeDataModule"):
        create_trainer().fit(DeepHawkes(), iter([]))
    with pytest.raises(CascnetError, match="already fitted"):
        model = cascnet.create_model("loglinear").initialize(datamodule)
        create_trainer().fit(model, CascadeDataModule(cascades, split={"train": 0.5}))
