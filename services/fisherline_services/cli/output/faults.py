"""What `verify` finds."""

from fisherline_services.app.terminal_user import printable
from fisherline_services.app.verify import Check

FAULTS_SHOWN = 200


def print_faults(check: Check) -> bool:
    """True if there are none."""
    found = 0
    for found, fault in enumerate(check, 1):
        if found <= FAULTS_SHOWN:
            print(f"{printable(fault.what)}\n  {fault.remedy}", flush=True)
    if found > FAULTS_SHOWN:
        print(f"… and {found - FAULTS_SHOWN:,} more.")
    for what, count in check.checked.items():
        print(f"{what.capitalize()}: {count:,}")
    if found:
        print(f"Problems found: {found:,}.")
    else:
        print(
            "OK. No problems found." if check.checked["cases"] else "OK. The ledger has no cases."
        )
    return not found
