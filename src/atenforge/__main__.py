"""`python -m atenforge`."""

import sys

from atenforge.cli.main import main

sys.exit(main())
