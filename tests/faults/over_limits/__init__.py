"""An input over each stated limit. Run as a module, it tries each under a memory cap.

A limit that only shortens a list or a page refuses nothing, and is not here. Nor are the workers'
limits on time and memory, which the fault harness provokes.
"""

from tests.faults.over_limits import commands, files, messages, peers, ports

LIMITS = files.LIMITS | messages.LIMITS | ports.LIMITS | peers.LIMITS | commands.LIMITS
"""For each limit, a pattern for its refusal, and a function of a folder that provokes it."""
