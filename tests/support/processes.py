"""Looks at the processes that a test started."""

import time
from pathlib import Path


def wait_until(condition, seconds=60):
    """Gives the first true value of `condition()`."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "gave up waiting"
        time.sleep(0.01)
    return value


def _state_and_parent(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return state, int(parent)
    except (FileNotFoundError, ProcessLookupError):
        return "X", None


def is_running(pid):
    return _state_and_parent(pid)[0] not in "XZ"


def children_of(parent):
    """Zombies included."""
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return {pid for pid in pids if _state_and_parent(pid)[1] == parent}
