"""Checks of a method's options."""

from scorefuse.methods.options import check_number

__all__ = ["check_number"]
