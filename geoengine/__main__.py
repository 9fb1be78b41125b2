"""Run the command as ``python -m geoengine``."""

import sys

from geoengine.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
