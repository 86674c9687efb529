"""Loading of a `state_dict` into a module whose tensor shapes depend on its training data."""

from torch import Tensor, nn

from cascnet.utils.errors import CascnetError


def resize_tensors(module: nn.Module, state: dict[str, Tensor], only_empty: bool = True) -> None:
    """Give the tensors of `module` the shapes that they have in `state`, without their values."""
    for name, tensor in module.state_dict(keep_vars=True).items():
        is_resizable = tensor.numel() == 0 or not only_empty
        if is_resizable and name in state and tensor.shape != state[name].shape:
            tensor.data = tensor.new_empty(state[name].shape)


def load_state(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Load all of `state`, after resizing the empty tensors of `module`.

    Raises:
        CascnetError: If a shape or a key does not match. The message is a clause without a period.
    """
    resize_tensors(module, state)
    for name, parameter in module.named_parameters():
        if name in state and parameter.shape != state[name].shape:
            raise CascnetError(
                f"parameter {name!r} has shape {list(state[name].shape)} in the checkpoint, "
                f"expected {list(parameter.shape)}"
            )
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        _, _, details = str(error).partition("\n")
        raise CascnetError(" ".join(details.split()).rstrip(". ")) from None
