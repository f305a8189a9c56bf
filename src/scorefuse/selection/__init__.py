"""Fits models, and chooses among them on trials that they were not fitted on."""
