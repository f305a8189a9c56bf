"""Writes a model as one SQL query: `stages` lays it out, `expressions` spells it, `query` assembles it."""
