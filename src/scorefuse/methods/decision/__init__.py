"""Methods that turn each score into a vote and fuse the votes."""
