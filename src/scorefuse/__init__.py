"""Fuse several detectors' scores into one decision that meets a cost or an error limit."""
