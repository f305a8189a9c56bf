"""Runs the command as `python -m scorefuse`."""

import sys

from scorefuse.cli import main

if __name__ == "__main__":
    sys.exit(main())
