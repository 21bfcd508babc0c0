"""The descriptions in files of format version 1, which held a bench's identity only as its whole set-up."""

from typing import Any

from optics.settings import dotted

# The simulator's defaults in that version. They never change, whatever today's defaults do.
_DEFAULTS = {
    "slm.crosstalk": 0.0,
    "slm.phase_error_rad": 0.0,
    "medium.coherence": 1.0,
    "medium.flux_e_per_s": 5e5,
    "medium.flicker": 0.0,
    "medium.polarisation": 1.0,
    "medium.reference": 0.0,
    "medium.background_e_per_s": 0.0,
    "medium.memory_px": 4.0,
    "camera.full_well_e": 16000.0,
    "camera.read_noise_e": 5.0,
    "camera.dark_current_e_per_s": 0.0,
    "camera.gain_spread": 0.0,
    "camera.hot_pixels": 0.0,
    "camera.hot_e_per_s": 1e7,
    "camera.dead_pixels": 0.0,
}


def _is_simulated(setup: dict[str, Any]) -> bool:
    return bool(setup.get("slm", {}).get("driver") == "simulated")


def simulated_keys(setup: dict[str, Any]) -> dict[str, Any]:
    """The keys of a simulated bench that were not at their default. Empty for any other bench."""
    if not _is_simulated(setup):
        return {}
    return {key: value for key, value in dotted(setup).items() if _DEFAULTS.get(key) != value}


def typed_fields(setup: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Description` that the set-up tells, and a set-up that gives the same frames today."""
    slm = setup.get("slm", {})
    camera = setup.get("camera", {})
    drifts = "decorrelation_s" in setup.get("medium", {})
    is_ideal = setup.get("optics") == "ideal"
    return {
        "setup": _with_its_medium(setup),
        "levels": len(slm["grey_table"]) if "grey_table" in slm else slm.get("levels"),
        "grey_table": slm.get("grey_table"),
        "segment_px": slm.get("segment_px"),
        "slm_origin": slm.get("origin"),
        "camera_origin": camera.get("origin"),
        "gain_db": camera.get("gain_db"),
        "average": camera.get("average", 1),
        "still": is_ideal or (_is_simulated(setup) and not drifts),
    }


def _with_its_medium(setup: dict[str, Any]) -> dict[str, Any]:
    """Random media were drawn in float32, and pixels sampled their grains at a point."""
    if setup.get("optics") == "ideal":
        return setup | {"precision": "float32", "reference": 0.0}
    if not _is_simulated(setup):
        return setup
    medium = setup["medium"] | {"precision": "float32"}
    return setup | {"medium": medium, "camera": setup["camera"] | {"sampling": "point"}}
