"""The public names that need scikit-learn, which is slow to import."""

from readout.estimators import LogisticReadout, RidgeReadout, RidgeRegressor
from specklekit.learning.estimators import OpticalFeatures
from specklekit.learning.fit.fitting import fit_model

__all__ = ["LogisticReadout", "OpticalFeatures", "RidgeReadout", "RidgeRegressor", "fit_model"]
