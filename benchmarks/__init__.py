"""Speed, memory and quality against peers. `make bench` runs every module."""
