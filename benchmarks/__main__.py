"""Runs each benchmark, or those named, in a process of its own."""

import subprocess
import sys
from pathlib import Path

modules = [path for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "__main__" in path.read_text()]
for name in sys.argv[1:] or [path.stem for path in modules]:
    print(f"\n## {name}\n\n| What | Measured | Target |\n|---|---|---|", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
