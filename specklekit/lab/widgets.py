"""Bokeh's parts, set up the one way that both tabs use."""

from collections.abc import Callable
from typing import Any

from bokeh.models import Button, Div, Slider
from bokeh.plotting import figure


def plot(title: str, width: int | None = 380, height: int | None = 240, **options: Any) -> Any:
    return figure(title=title, width=width, height=height, tools="", toolbar_location=None, **options)


def text(content: str = "", **styles: str) -> Any:
    """Never read as HTML or as a formula: it may quote a device or a user's file."""
    return Div(text=content, render_as_text=True, disable_math=True, styles={"white-space": "pre-wrap"} | styles)


def button(label: str, action: Callable[[], object], **options: Any) -> Any:
    widget = Button(label=label, **options)
    widget.on_click(lambda: action())
    return widget


def slider(title: str, limits: tuple[float, float, float], value: float, action: Callable[[float], object]) -> Any:
    """``limits`` are the lowest, the highest and the step. The action follows when the handle is let go."""
    low, high, step = limits
    widget = Slider(title=title, start=min(low, value), end=max(high, value), step=step, value=value, width=240)
    widget.on_change("value_throttled", lambda attr, old, new: action(new))
    return widget
