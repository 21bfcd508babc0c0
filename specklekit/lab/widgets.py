"""Bokeh's parts, set up the one way that both tabs use."""

from collections.abc import Callable
from typing import Any

from bokeh.models import Button, Div, InlineStyleSheet, PrintfTickFormatter, Slider
from bokeh.plotting import figure

RED = "#c0261b"
INK = "#1c2026"
DIM = "#6b717b"
PAPER = "#f1f3f6"
CONTROL_WIDTH = 244


def plot(title: str, width: int, height: int, **options: Any) -> Any:
    made = figure(title=title, width=width, height=height, tools="", toolbar_location=None, **options)
    made.title.text_font_size = "12px"
    made.axis.minor_tick_line_color = None
    return made


def text(name: str, width: int, height: int, css: str = "", first_line: str = "") -> Any:
    """Never read as HTML or as a formula: it may quote a device or a user's file. What does not fit scrolls."""
    sheet = f"""
        :host {{ overflow: auto; box-sizing: border-box; {css} }}
        div {{ display: block !important; white-space: pre-wrap; overflow-wrap: anywhere; }}
        div::before {{ display: none !important; }}
        div::first-line {{ {first_line} }}
    """
    return Div(
        render_as_text=True,
        disable_math=True,
        name=name,
        css_classes=[name],
        width=width,
        height=height,
        margin=2,
        stylesheets=[InlineStyleSheet(css=sheet)],
    )


def compact() -> Any:
    """For buttons that share a narrow row."""
    return InlineStyleSheet(css=".bk-btn { padding: 6px 7px; }")


def button(label: str, action: Callable[[], object], **options: Any) -> Any:
    widget = Button(label=label, margin=2, stylesheets=[compact()], **options)
    widget.on_click(lambda: action())
    return widget


def slider(title: str, limits: tuple[float, float, float], value: float, form: str = "%.3g") -> Any:
    """``limits`` are the lowest value, the highest and the step.

    Follow its ``value`` if the program moves it too. ``value_throttled`` keeps what the user last chose, and so is
    silent when the user chooses that again.
    """
    low, high, step = limits
    return Slider(
        title=title,
        start=low,
        end=high,
        step=step,
        value=value,
        tooltips=False,
        format=PrintfTickFormatter(format=form),
        width=CONTROL_WIDTH - 12,
        margin=(3, 8),
    )


def on_value(widget: Any, action: Callable[[Any], object], name: str = "value") -> None:
    widget.on_change(name, lambda attribute, old, new: action(new))
