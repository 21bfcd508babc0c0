"""The rank gate: do the frames span every pairwise interaction of the patterns? Read `gate` first."""

from calibration.rank.gate import check_rank, largest_gate
from calibration.rank.patterns import expected_rank, gate_patterns
from calibration.rank.report import RankReport

__all__ = ["RankReport", "check_rank", "expected_rank", "gate_patterns", "largest_gate"]
