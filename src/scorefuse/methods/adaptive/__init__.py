"""Methods that adapt to the access, the user or the sample's quality, or that stop early."""
