"""What the figures of models, simulations and replays share: their look, and the way to a file."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from stream_app.errors import UserError

COLOURS = "#1f5f99", "#d9692a", "#3d8b5f", "#8a5aa8", "#b8962e", "#c2455f", "#4aa3b8", "#555c63"
FAINT = "#aab2ba"
_DOTS_AN_INCH, _MOST_DOTS = 130, 30_000  # a tree of many leaves is drawn more coarsely


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def __init__(self, title: str, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self.suptitle(title)

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=100)
        return image.getvalue()


def styled() -> AbstractContextManager[None]:
    """A name such as "$5 or $10 off" is not a formula."""
    return rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})


def save(figures: Mapping[str, Figure], folder: Path) -> list[Path]:
    """Write each as NAME.png."""
    paths = [folder / f"{name}.png" for name in figures]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, figure in zip(paths, figures.values(), strict=True):
            with styled():
                figure.savefig(path, dpi=min(_DOTS_AN_INCH, _MOST_DOTS / max(figure.get_size_inches())))
    except OSError as error:
        raise UserError(f"Cannot write plots to {folder}: {error.strerror}. Choose another folder.") from None
    return paths
