"""Maps that put detectors on a common scale."""
