"""Methods that fuse the scores themselves."""
