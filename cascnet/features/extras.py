"""Lazy import of gensim, which is optional because pip cannot install it on Python 3.14."""

from types import ModuleType

from cascnet.utils.errors import CascnetError


def import_gensim(option: str) -> ModuleType:
    """Import and return gensim.

    Args:
        option: The name of the option that requires gensim, for the error message.

    Raises:
        CascnetError: If gensim is not installed.
    """
    try:
        import gensim
    except ModuleNotFoundError:
        raise CascnetError(
            f"`{option}` needs gensim. Run `scripts/install-gensim` from a checkout of cascnet."
        ) from None
    return gensim
