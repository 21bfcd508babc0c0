"""The scorecard: every check on simulated benches whose flaws are known, to see whether the verdicts are right."""

from specklekit.studies.scorecard.card import Scorecard, run_scorecard

__all__ = ["Scorecard", "run_scorecard"]
