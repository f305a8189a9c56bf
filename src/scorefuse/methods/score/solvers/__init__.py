"""The numerical fits that several methods and normalisers share."""
