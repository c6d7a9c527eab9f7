"""Where the modules in `repairs/` and `tuning/` register what they do to a node as it is built."""

from atenforge.ops.core.rewrites import Rewrites

REPAIRS = Rewrites()
CPU_TUNING = Rewrites()
