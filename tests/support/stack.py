"""The real commands, as processes that share one site."""

import json
import os
import subprocess
import sys
from functools import cached_property

import httpx
import pytest

from fisherline.domain.roles import Role
from fisherline.settings import Settings
from fisherline.site import Site
from tests.support.servers import Server, free_port, is_listening
from tests.support.sites import bearer

FISHERLINE = [sys.executable, "-m", "fisherline_services.cli"]


def fisherline(*arguments, expect=0, **options):
    """Run a command to its end, and check its exit status."""
    command = [*FISHERLINE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def written_verdicts(out):
    """What `screen` wrote, by key."""
    verdicts = [json.loads(line) for line in (out / "verdicts.jsonl").read_text().splitlines()]
    by_key = {each["key"]: each for each in verdicts}
    assert len(by_key) == len(verdicts), "a case has two verdicts"
    return by_key


class Service(Server):
    def __init__(self, command, log, ports, **options):
        super().__init__(command, log, **options)
        self.ports = ports

    def is_ready(self):
        return all(is_listening(port) for port in self.ports)


class Stack:
    """Settings are named as in the environment, in lower case: `ingest__quiet_seconds`."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.services = []
        self.settings = {
            "data_dir": folder / "site",
            "ingest__http_port": free_port(),
            "ingest__dicom_port": free_port(),
            "ingest__hl7_port": free_port(),
            "results__http_port": free_port(),
            "ingest__quiet_seconds": 1,
            "worker__processes": 1,
            **settings,
        }

    def environment(self, **overrides):
        settings = {**self.settings, **overrides}
        ours = {
            f"FISHERLINE_{name.upper()}": json.dumps(value)
            if isinstance(value, list | dict)
            else str(value)
            for name, value in settings.items()
        }
        return {**os.environ, **ours}

    def run(self, *arguments, expect=0):
        return fisherline(*arguments, expect=expect, env=self.environment())

    def start(self, command, *arguments, **overrides):
        """Start `serve`, `ingest`, `worker` or `results`, and wait until it listens."""
        settings = {**self.settings, **overrides}
        parts = ("ingest", "results") if command == "serve" else (command,)
        ports = [
            port
            for name, port in settings.items()
            if name.startswith(parts) and name.endswith("_port") and port
        ]
        log = self.folder / f"{command}-{len(self.services)}.log"
        environment = self.environment(**overrides)
        service = Service([*FISHERLINE, command, *arguments], log, ports, env=environment)
        self.services.append(service)
        return service.start()

    @cached_property
    def site(self):
        where = {name: self.settings.get(name) for name in ("data_dir", "database_url")}
        return Site.open(Settings(**where))

    @cached_property
    def ingest(self):
        """An HTTP client with an operator's token."""
        return self._client("ingest")

    @cached_property
    def results(self):
        return self._client("results")

    def verdicts(self, **query):
        """Every verdict that the API gives, through all its pages."""
        found, page = [], self.results.get("/api/v1/verdicts", params=query).raise_for_status()
        while True:
            found += page.json()["items"]
            if not page.json()["next"]:
                return found
            page = self.results.get(page.json()["next"]).raise_for_status()

    def logs(self):
        return "".join(service.log.read_text() for service in self.services)

    def close(self):
        for service in self.services:
            service.kill()
        self.site.ledger.close()

    def _client(self, service):
        url = f"http://127.0.0.1:{self.settings[f'{service}__http_port']}"
        headers = bearer(self.site, Role.OPERATOR)
        return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)


@pytest.fixture
def stack(tmp_path):
    """On SQLite with no broker. Change `stack.settings` before starting anything."""
    stack = Stack(tmp_path)
    yield stack
    stack.close()


@pytest.fixture
def cluster(tmp_path, postgres, redis_server):
    """On PostgreSQL and Redis."""
    stack = Stack(tmp_path, database_url=postgres.new_database(), broker_url=redis_server.url)
    yield stack
    stack.close()
