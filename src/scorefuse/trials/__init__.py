"""The table of scores, labels and roles, and the ways to get one."""
