"""Writes a model for another runtime. Each target implements the graph's operations, and no scoring logic."""

from scorefuse.exporters.targets import export

__all__ = ["export"]
