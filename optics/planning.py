"""The [bench] section: a bench in watts and metres, and the grain and the light that follow from it."""

import math

from pydantic import Field

from optics.settings import Settings

PLANCK_J_S = 6.62607015e-34
LIGHT_SPEED_M_PER_S = 299_792_458.0
_AIRY_WIDTH = 1.03  # full width at half maximum of (2 J1(u) / u)², the speckle's correlation, over λz/D


class BenchSettings(Settings):
    """A laser, a diffuser with a round iris right behind it, and a bare sensor further on."""

    wavelength_m: float = Field(ge=1e-8, le=1e-4)
    power_w: float = Field(ge=0, le=1e4)
    """What leaves the medium through the iris, with every segment lit."""
    spread_rad: float = Field(ge=1e-6, le=math.pi)
    """Full width at half maximum of the diffuser's cone."""
    iris_m: float = Field(ge=1e-7, le=1)
    """Its diameter."""
    distance_m: float = Field(ge=1e-5, le=1000)
    """From the iris to the sensor."""
    pixel_m: float = Field(ge=1e-8, le=1e-2)
    quantum_efficiency: float = Field(gt=0, le=1)

    @property
    def grain_px(self) -> float:
        """Full width at half maximum of the intensity's autocorrelation."""
        grain_m = _AIRY_WIDTH * self.wavelength_m * self.distance_m / self.iris_m
        return grain_m / self.pixel_m

    def flux_e_per_s(self, segments: int) -> float:
        """Mean electrons a second that one of these segments sends to a pixel in the middle of the cone."""
        cone_width_m = self.spread_rad * self.distance_m
        cone_area_m2 = math.pi * cone_width_m**2 / (4 * math.log(2))  # a Gaussian's integral over its peak
        iris_area_m2 = math.pi * self.iris_m**2 / 4
        lit_area_m2 = max(cone_area_m2, iris_area_m2)  # a diffuser cannot gather the light
        power_on_pixel_w = self.power_w * min(1.0, self.pixel_m**2 / lit_area_m2)
        photon_j = PLANCK_J_S * LIGHT_SPEED_M_PER_S / self.wavelength_m
        return self.quantum_efficiency * power_on_pixel_w / photon_j / segments
