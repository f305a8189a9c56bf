"""The joint search for thresholds and a Boolean rule.

A vote pattern is a row of the truth table: the votes read as a binary number, first detector highest.
"""
