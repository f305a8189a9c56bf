"""Fitted forms, the frozen model made of them, and its file."""
