"""A name that `specklekit.checks.survey` replaces."""

from specklekit.checks.survey import calibrate_all as calibrate_all
