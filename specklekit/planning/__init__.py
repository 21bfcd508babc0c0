"""Planning a bench before it is bought."""

from specklekit.planning.plan import Plan, plan_bench

__all__ = ["Plan", "plan_bench"]
