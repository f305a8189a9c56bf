"""The frozen pieces that models are made of. Each module here defines one family."""

from scorefuse.model.forms.base import Chain, Form

__all__ = ["Chain", "Form"]
