"""A picture of the stages: ours, theirs, and the difference."""

from typing import Any

import numpy as np

from prep.analysis.align.compare import overlap
from prep.analysis.align.stages import STAGES, Stages
from prep.errors import UsageError
from prep.locations import absolute, locate

_OURS, _THEIRS, _DIFFERENCE = "#1f6fb4", "#e07b1a", "#444444"
_AXES = {"samples": "sample", "windowed": "sample", "power": "FFT bin", "mel": "band", "log_mel": "band"}
_MOST_POINTS = 4000


def plot_stages(
    location: str, ours: Stages, theirs: Stages | None, names: tuple[str, str], diverging: list[str]
) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UsageError("--plot needs the plot extra: pip install matplotlib") from None

    stages = [stage for stage in STAGES if theirs is None or stage in theirs]
    figure = Figure((7 if theirs is None else 15, 2 * len(stages) + 0.5), layout="constrained")
    path, formats = locate(absolute(location)), figure.canvas.get_supported_filetypes()
    if (file_format := path.suffix[1:].lower()) not in formats:
        raise UsageError(f"--plot takes the name of a .png, .svg or .pdf file, not {path.name!r}")
    grid = figure.subplots(len(stages), 1 if theirs is None else 3, squeeze=False)
    for stage, row in zip(stages, grid, strict=True):
        sides = [ours[stage]] if theirs is None else [ours[stage], theirs[stage]]
        for axes, values, name, colour in zip(row, sides, names, (_OURS, _THEIRS), strict=False):
            axes.set_title(f"{stage}: {name}", loc="left", fontsize=10, parse_math=False)
            if values.ndim == ours[stage].ndim:
                _draw(axes, stage, values, colour, energies=stage in ("power", "mel"))
        if theirs is not None:
            verdict, colour = ("diverges", "#b3261e") if stage in diverging else ("agrees", "black")
            row[2].set_title(f"theirs - ours: {verdict}", loc="left", fontsize=10, color=colour)
            if sides[0].ndim == sides[1].ndim:
                _draw(row[2], stage, -np.subtract(*overlap(*sides)), _DIFFERENCE, energies=False)
    with path.open("wb") as file:
        figure.savefig(file, format=file_format, dpi=100)


def _draw(axes: Any, stage: str, values: np.ndarray, colour: str, energies: bool) -> None:
    step = 1 + len(values) // _MOST_POINTS
    if values.ndim == 2:
        style: dict[str, Any] = {"cmap": "magma"}
        if colour == _DIFFERENCE:  # a few outliers must not wash out the rest
            sizes = np.nan_to_num(np.abs(values[::step]), posinf=0)
            reach = float(np.quantile(sizes, 0.99) or sizes.max() or 1)
            style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        extent = (0, len(values), 0, values.shape[1])
        image = axes.imshow(values[::step].T, origin="lower", aspect="auto", extent=extent, **style)
        axes.figure.colorbar(image, ax=axes, pad=0.01)
        axes.set(xlabel="row", ylabel="dimension")
        return
    if step > 1:
        starts = np.arange(0, len(values), step)
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        axes.fill_between(starts, low, high, color=colour, linewidth=0.5)
    else:
        axes.plot(values, color=colour, linewidth=0.9)
    if energies and (values > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    axes.set_xlabel(_AXES[stage])
