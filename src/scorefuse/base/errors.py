"""The two ways in which a job can be refused."""


class InputError(ValueError):
    """The data, an option or a model file cannot be used. The command exits with status 2."""


class RequirementError(Exception):
    """The requirement cannot be met or certified on this data. The command exits with status 3."""
