"""`python -m clearfit` runs the command."""

import sys

from clearfit.cli.main import main

sys.exit(main())
