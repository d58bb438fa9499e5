"""``python -m dpplc``."""

import sys

from dpplc.cli import main

sys.exit(main())
