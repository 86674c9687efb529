"""The process that SEISMIC and TiDeH share."""

from typing import override

from torch import Tensor

from cascnet.models.point_process._correction import CorrectionForm
from cascnet.models.point_process._kernels import PlateauKernel
from cascnet.models.point_process._marks import MarkedModel
from cascnet.tasks.observed import Examples
from cascnet.utils.errors import CascnetError

CUTOFF_CANDIDATES = (1 / 48, 1 / 12, 1 / 3, 1)
THETA_CANDIDATES = (0.23, 0.5, 1.0, 2.0)
FUTURE_REACH_CANDIDATES = (1, 0.3, 0.1, 0)
COORDINATE_SEARCH_ROUNDS = 2


class ExposureModel(MarkedModel):
    """A process in which each exposed follower reshares with a probability, the infectiousness.

    The published constants suit only tweets. Therefore each of `cutoff`, `theta` and
    `mean_followers` that is `None` is selected by coordinate search on the training cascades.

    Args:
        cutoff: The length of the kernel's plateau, in seconds.
        theta: The exponent of the kernel's tail.
        mean_followers: The mean follower count of a future reshare.
        max_branching: The cap on the branching ratio.
        marks: Whether to use follower counts.
        correction: The form of the factor that is applied to the expected growth.

    Attributes:
        cutoff: The length of the plateau in use, in windows.
        theta: The exponent in use.
        future_reach: The mean mark of a future event.
    """

    cutoff: Tensor
    theta: Tensor
    future_reach: Tensor

    def __init__(
        self,
        *,
        cutoff: float | None,
        theta: float | None,
        mean_followers: float | None,
        max_branching: float,
        marks: bool,
        correction: CorrectionForm,
    ) -> None:
        super().__init__(marks=marks, correction=correction)
        self.fixed_cutoff_seconds = cutoff
        self.fixed_theta = theta
        self.mean_followers = mean_followers
        self.max_branching = max_branching
        self.set_buffers(cutoff=1 / 12, theta=theta or 0.5, future_reach=0.3)

    @property
    def kernel(self) -> PlateauKernel:
        """The memory kernel that the buffers define."""
        return PlateauKernel.create_normalized(float(self.cutoff), float(self.theta))

    @override
    def fit_priors(self, train: Examples) -> None:
        if self.should_fit_marks(train):
            self.fit_marks(train, power=1)
        if self.fixed_cutoff_seconds:
            self.check_fixed_window("cutoff")
            self.set_buffers(cutoff=self.fixed_cutoff_seconds / train.observed.window[0])
        if self.mean_followers is not None:
            self.set_buffers(future_reach=self.mean_followers / float(self.mark_scale))

        for _ in range(COORDINATE_SEARCH_ROUNDS):
            self.fit_shared_infectiousness(train)
            if not self.fixed_theta:
                self.select_buffer_value(train, "theta", THETA_CANDIDATES)
            if not self.fixed_cutoff_seconds:
                self.select_buffer_value(train, "cutoff", CUTOFF_CANDIDATES)
            if self.mean_followers is None:
                self.select_buffer_value(train, "future_reach", FUTURE_REACH_CANDIDATES)

    def check_fixed_window(self, option: str) -> None:
        """Raise if windows differ in length, so that `option` has no single value in windows."""
        if self.task.observe_events is not None:
            raise CascnetError(
                f"model.{option} is a duration, which {self.name} cannot convert to windows when "
                f"task.observe_events makes their lengths differ. Set model.{option}=null."
            )

    def fit_shared_infectiousness(self, train: Examples) -> None:
        """Fit the infectiousness parameters that all cascades share, given the current kernel."""
