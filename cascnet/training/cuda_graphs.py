"""Lightning's optimizer step, captured as one CUDA graph per bucket of batch shapes.

The captured code is Lightning's own: `training_step`, the precision plugin, the backward pass,
clipping and the optimizer. Lightning has no public hook that can skip this code, so this module
subclasses two of its loops. Nothing else in cascnet depends on their private names.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, override

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loops import _TrainingEpochLoop
from pytorch_lightning.loops.optimization import _AutomaticOptimization
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor

from cascnet.batching.collator import BatchRequest
from cascnet.models.custom import is_user_defined
from cascnet.models.neural.base import NeuralModel
from cascnet.models.training_data import DataSource
from cascnet.nn.fused.support import request_kernels
from cascnet.optim.lazy_adamw import LazyAdamW
from cascnet.training.gpu_sharing import get_stream, wait_for_event
from cascnet.utils.errors import CascnetError

# The steps that are enqueued without a pause. At most twice as many are pending on the GPU.
STEPS_PER_BURST = 32

_HOOKS_WITHIN_STEP = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
)
_HOOKS_AROUND_STEP = ("on_train_batch_start", "on_train_batch_end")


class SamplingCallback(Callback):
    """A callback whose batch hooks need to run only now and then, and at the last batch."""


class CudaGraphs(Callback):
    """Makes `Trainer.fit` replay captured steps where it can, and enables the Triton kernels.

    Args:
        is_required: Whether to raise an error where the step cannot be captured. If it is false,
            such a step runs eagerly, as does that of a user-defined model.

    Attributes:
        eager_reason: Why the last fit ran eagerly, or None if its steps were captured.
        graph_count: The number of graphs that the last fit captured.
    """

    def __init__(self, is_required: bool = False) -> None:
        self.is_required = is_required
        self.eager_reason: str | None = None
        self.graph_count = 0
        self._exit_stack = ExitStack()

    @override
    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            self._find_eager_reason(pl_module, trainer)  # Raises before the features are prepared.

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._exit_stack.enter_context(request_kernels(True))
        self.eager_reason = self._find_eager_reason(pl_module, trainer)
        if self.eager_reason is None:
            self._exit_stack.enter_context(self._replace_epoch_loop(trainer))
        # A scheduler that counts the steps has requested a loader of unpadded batches.
        trainer.fit_loop._combined_loader = None

    @override
    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._exit_stack.close()

    @override
    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self._exit_stack.close()

    def _find_eager_reason(self, model: NeuralModel, trainer: Trainer) -> str | None:
        obstacle = find_capture_obstacle(model, trainer)
        if obstacle and self.is_required:
            raise CascnetError(f"Cannot use fit.cuda_graphs=true: {obstacle}.")
        if not obstacle and not self.is_required and is_user_defined(type(model)):
            return "the model is not one of cascnet's, and fit.cuda_graphs is auto"
        return obstacle

    @contextmanager
    def _replace_epoch_loop(self, trainer: Any) -> Iterator[None]:
        loop = GraphEpochLoop(trainer, trainer.min_steps, trainer.max_steps)
        loop.val_loop = trainer.fit_loop.epoch_loop.val_loop  # It already has its data source.
        trainer.fit_loop.epoch_loop = loop
        trainer.datamodule.defers_collation = True
        try:
            with loop.backend.use_stream():
                yield
        finally:
            trainer.datamodule.defers_collation = False
            self.graph_count = loop.automatic_optimization.graph_count
            # Destroying a graph during another capture is an error, so this cannot be left to the
            # garbage collector.
            loop.automatic_optimization.graphs.clear()


def find_capture_obstacle(model: NeuralModel, trainer: Trainer) -> str | None:
    """Return the reason why the step of `model` cannot be captured under `trainer`, if any."""
    if trainer.strategy.root_device.type != "cuda":
        return "the device is not a GPU"
    if trainer.world_size > 1:
        return "training uses several devices"
    datamodule = trainer.datamodule  # type: ignore[attr-defined]
    if model.collator is None or not isinstance(datamodule, DataSource):
        return "the model's batches are built on the host"
    if not model.has_static_step:
        return "a GRU is not covered by a Triton kernel"
    has_other_optimizer = any(not isinstance(item, LazyAdamW) for item in trainer.optimizers)
    if has_other_optimizer or model.optimizer_config.name != "adamw":
        return "the optimizer is not adamw"
    if trainer.accumulate_grad_batches > 1:
        return "trainer.accumulate_grad_batches is above 1"
    if trainer._detect_anomaly:
        return "trainer.detect_anomaly is true"
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        for hook in _HOOKS_WITHIN_STEP:
            if is_overridden(hook, callback):
                return f"the callback {type(callback).__name__} defines {hook}"
    return None


class CudaBackend:
    """The calls to CUDA that the loops need."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # The graphs run one at a time and keep no state in their memory, so they can share it.
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._previous_burst = torch.cuda.Event()

    @contextmanager
    def use_stream(self) -> Iterator[None]:
        """Run on this thread's own stream, because the default stream cannot be captured."""
        stream = get_stream(self.device)
        stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            stream.synchronize()

    def capture_graph(self, run_step: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Return a function that replays `run_step`, and returns its overwritten result."""
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also wait for other jobs' streams and empty the allocator.
        graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
        try:
            loss = run_step()
        finally:
            graph.capture_end()

        def replay_graph() -> Tensor:
            graph.replay()
            return loss

        return replay_graph

    def finish_burst(self) -> None:
        """Wait for the previous burst, so that no launch blocks on a full queue."""
        burst = torch.cuda.current_stream(self.device).record_event()
        wait_for_event(self._previous_burst)
        self._previous_burst = burst


class GraphOptimization(_AutomaticOptimization):
    """Runs the first step of each bucket eagerly, captures the second, and replays the others.

    The eager step compiles the kernels and allocates the optimizer's state.

    Attributes:
        graphs: Per bucket, the index tensor that its graph reads, and its replay function.
        graph_count: The number of graphs that were captured.
    """

    def __init__(self, trainer: Trainer, backend: CudaBackend) -> None:
        super().__init__(trainer)
        self.backend = backend
        self.graphs: dict[tuple[int, ...], tuple[Tensor, Callable[[], Tensor]]] = {}
        self.graph_count = 0
        self._warm_buckets: set[tuple[int, ...]] = set()

    def run(self, optimizer: Any, batch_idx: int, kwargs: OrderedDict[str, Any]) -> dict[str, Any]:
        return {"loss": self.run_step(optimizer, batch_idx, kwargs).clone()}

    def run_step(self, optimizer: LazyAdamW, batch_index: int, kwargs: dict[str, Any]) -> Tensor:
        """Take one optimizer step. The returned loss is valid only until the next step."""
        request: BatchRequest = kwargs["batch"]
        bucket = request.bucket
        optimizer.upload_learning_rates()
        if bucket not in self._warm_buckets:
            self._warm_buckets.add(bucket)
            loss = self._run_uncounted_step(optimizer, batch_index, kwargs)
        else:
            if bucket not in self.graphs:
                self.graphs[bucket] = self._capture_step(optimizer, batch_index, kwargs)
            cascade_indices, replay_graph = self.graphs[bucket]
            cascade_indices.copy_(request.cascade_indices)
            loss = replay_graph()
        self.optim_progress.optimizer.step.increment_ready()
        self.optim_progress.optimizer.step.increment_completed()
        return loss

    def _capture_step(
        self, optimizer: LazyAdamW, batch_index: int, kwargs: dict[str, Any]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        cascade_indices = kwargs["batch"].cascade_indices.clone()
        kwargs = kwargs | {"batch": kwargs["batch"]._replace(cascade_indices=cascade_indices)}
        self.graph_count += 1
        return cascade_indices, self.backend.capture_graph(
            lambda: self._run_uncounted_step(optimizer, batch_index, kwargs)
        )

    def _run_uncounted_step(
        self, optimizer: LazyAdamW, batch_index: int, kwargs: dict[str, Any]
    ) -> Tensor:
        """Run Lightning's step without advancing `global_step`, since a capture takes no step."""
        progress = self.optim_progress.state_dict()
        arguments = OrderedDict(kwargs, batch=kwargs["batch"].collate_batch())
        loss = super().run(optimizer, batch_index, arguments)["loss"]
        self.optim_progress.load_state_dict(progress)
        return loss


class GraphEpochLoop(_TrainingEpochLoop):
    """Enqueues steps in bursts, unless a hook, a scheduler or a limit depends on single steps.

    Lightning's bookkeeping for a batch takes about as long as a small model's replayed step.
    """

    automatic_optimization: GraphOptimization

    def __init__(self, trainer: Trainer, min_steps: int | None, max_steps: int) -> None:
        super().__init__(trainer, min_steps, max_steps)
        self.backend = CudaBackend(trainer.strategy.root_device)
        self.automatic_optimization = GraphOptimization(trainer, self.backend)
        self._can_skip_hooks = False

    def on_run_start(self, data_fetcher: Any) -> None:
        super().on_run_start(data_fetcher)
        self._can_skip_hooks = not _is_each_step_observed(self.trainer)

    def advance(self, data_fetcher: Any) -> None:
        if self._can_skip_hooks and not self.restarting:
            remaining_count = self.trainer.num_training_batches - self.batch_progress.current.ready
            for _ in range(int(min(remaining_count, STEPS_PER_BURST)) - 1):
                self._advance_without_hooks(data_fetcher)
        super().advance(data_fetcher)
        if self.batch_progress.current.ready % STEPS_PER_BURST == 0:
            self.backend.finish_burst()

    def _advance_without_hooks(self, data_fetcher: Any) -> None:
        request, _, _ = next(data_fetcher)
        self.batch_progress.increment_by(1)
        optimizer: Any = self.trainer.optimizers[0]
        self.automatic_optimization.run_step(optimizer, self.batch_idx, {"batch": request})
        self._batches_that_stepped += 1


def _is_each_step_observed(trainer: Trainer) -> bool:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    observers = [callback for callback in callbacks if not isinstance(callback, SamplingCallback)]
    observers.append(trainer.lightning_module)
    return (
        any(is_overridden(hook, observer) for observer in observers for hook in _HOOKS_AROUND_STEP)
        or any(scheduler.interval == "step" for scheduler in trainer.lr_scheduler_configs)
        or trainer.max_steps != -1
        or trainer.check_val_every_n_epoch is None
        or trainer.val_check_batch != trainer.num_training_batches
    )
