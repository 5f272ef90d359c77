"""From a visitor's features to a group: series → cluster labels → a leaf of the tree."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_app.model.model import Encoding, Model

__all__ = ["Encoding", "Model"]


def __getattr__(name: str) -> object:
    # On first use, so that importing `features` alone does not pay for numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stream_app.model import model

    return getattr(model, name)
