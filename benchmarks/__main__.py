"""``python -m benchmarks TOPIC [OPTIONS]``: each topic is a package with a ``main(argv)``."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

topics = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg]

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in topics:
        sys.exit(f"usage: python -m benchmarks {{{','.join(topics)}}} [--help]")
    sys.exit(import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:]))
