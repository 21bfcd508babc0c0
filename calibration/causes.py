"""The names of the causes for which a check can fail. A cause is the text "name: evidence; remedy"."""

from collections.abc import Iterable

TOO_DIM = "too dim"
SATURATED = "saturated"
NOT_LINEAR = "not linear"
INCOHERENT = "incoherent"
SEVERAL_MODES = "several modes"
DRIFT = "drift"
UNSTEADY = "unsteady"
LAG = "lag"
UNEVEN_BEAM = "uneven beam"
LEAKAGE = "leakage"
LARGE_GRAINS = "large grains"
SMALL_GRAINS = "small grains"
TOO_FEW_PIXELS = "too few pixels"
SYMBOLS_ALIKE = "symbols that cannot be told apart"
GREY_TABLE = "grey table"
EXPOSURE = "exposure"
BAD_FRAMES = "bad frames"
ILL_CONDITIONED = "ill-conditioned"
REPEATED_FRAMES = "repeated frames"
NO_MODULATION = "no modulation"
TOO_FEW_SEGMENTS = "too few independent segments"
NOT_SPECKLE = "not speckle"
BLACK_LEVEL = "black level"


def cause(name: str, evidence: str, remedy: str) -> str:
    """A cause as reports hold it."""
    return f"{name}: {evidence}; {remedy}"


def name_of(text: str) -> str:
    """The name with which a cause begins."""
    return text.partition(":")[0]


def remedy_of(text: str) -> str:
    """What a cause asks the user to do."""
    return text.partition("; ")[2]


def named(causes: Iterable[str], *names: str) -> tuple[str, ...]:
    """Those of the causes that have one of these names, in their own order."""
    return tuple(text for text in causes if name_of(text) in names)
