"""Only the commands that start a site create a ledger."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from fisherline.errors import NoLedger
from tests.support.commands import command

NEED_A_LEDGER = (
    *("verify", "retention", "retention --dry-run", "audit", "drift show", "drift acknowledge 1"),
    *("case list", "case show 1", "case retry --failed", "batch list", "batch show"),
    *("delivery list", "delivery pause lab", "delivery replay 1", "token list", "token revoke 1"),
    *("model list", "model rollback", "outcomes show"),
)


def test_a_command_that_needs_a_ledger_never_creates_one(empty_site, tmp_path):
    for arguments in (*map(str.split, NEED_A_LEDGER), ["backup", tmp_path / "backup"]):
        with pytest.raises(NoLedger, match="There is no ledger"):
            command(empty_site, *arguments)
    assert not empty_site.ledger.exists() and not list(tmp_path.iterdir())
    command(empty_site, "token", "create", "--role", "reader")
    assert "reader" in command(empty_site, "token", "list")


def test_the_manuals_shell_function_gives_a_command_the_settings_of_the_unit(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    function = re.search(r"^fisherline\(\) .*?^\)$", manual, re.MULTILINE | re.DOTALL)[0]
    url = "postgresql://me:pa$$@db/ledger?sslmode=require&connect_timeout=5"
    (tmp_path / "environment").write_text(f"FISHERLINE_DATABASE_URL='{url}'\n")
    script = f"runuser() {{ env; }}\n{function.replace('/etc/fisherline', str(tmp_path))}"
    printed = subprocess.check_output(
        ["sh", "-c", f"{script}\nfisherline backup"], env={"PATH": os.environ["PATH"]}, text=True
    )
    assert {f"FISHERLINE_DATABASE_URL={url}", "XDG_DATA_HOME=/var/lib"} <= {*printed.splitlines()}
