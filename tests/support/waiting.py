import time


def wait_for(condition, what="the condition", seconds=120):
    """The first true value of `condition()`."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value
