"""Colors and sizes, derived from Matplotlib's `rcParams` at each call."""

import math

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.colors import to_hex, to_rgb

# Okabe and Ito's colorblind-safe palette, extended with a brown and a gray.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#999999")
PALETTE_SIZE = len(_PALETTE)
WARNING_COLOR = "#d55e00"  # Visible on both light and dark backgrounds.


def get_colors(count: int) -> list[str]:
    """Return `count` colors: from a custom `axes.prop_cycle` if it has enough, else the palette."""
    cycle = rcParams["axes.prop_cycle"]
    palette = cycle.by_key().get("color", ())
    if cycle == rcParamsDefault["axes.prop_cycle"] or len(palette) < count:
        palette = _PALETTE
    return [to_hex(palette[index % len(palette)]) for index in range(count)]


def get_primary_color() -> str:
    """Return the color of a plot's primary series."""
    return get_colors(1)[0]


def get_text_color() -> str:
    """Return the text color."""
    return to_hex(rcParams["text.color"])


def get_background_color() -> str:
    """Return the face color of the axes."""
    return to_hex(rcParams["axes.facecolor"])


def blend_with_background(color: str, opacity: float) -> str:
    """Return the opaque color that `color` has at `opacity` over the background."""
    background = np.array(to_rgb(get_background_color()))
    blended = opacity * np.array(to_rgb(color)) + (1 - opacity) * background
    return to_hex(tuple(blended.clip(0, 1)))


def get_muted_color() -> str:
    """Return the color of reference lines and captions."""
    return blend_with_background(get_text_color(), 0.6)


def get_band_color() -> str:
    """Return the color of a band behind the data."""
    return blend_with_background(get_text_color(), 0.13)


def get_font_scale() -> float:
    """Return the factor by which a figure grows when `font.size` exceeds its default.

    It is the square root of the ratio, because text would look no larger at the full ratio.
    """
    return math.sqrt(max(rcParams["font.size"] / rcParamsDefault["font.size"], 1))


def scale_figure_size(size: tuple[float, float]) -> tuple[float, float]:
    """Scale `size`, in inches under the default style, to `figure.figsize` and `font.size`."""
    ratios = np.divide(rcParams["figure.figsize"], rcParamsDefault["figure.figsize"])
    width, height = ratios * size * get_font_scale()
    return width, height
