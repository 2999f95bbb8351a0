"""Real Redis, PostgreSQL and PgBouncer servers, on loopback.

With FISHERLINE_TESTS_PGBOUNCER=1, every test reaches its PostgreSQL ledger through PgBouncer.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import psycopg
import pytest
import redis

from fisherline.ledger.database import Ledger
from tests.support.waiting import wait_for

ALWAYS_POOLED = bool(os.environ.get("FISHERLINE_TESTS_PGBOUNCER"))
_handed_out = set()


def free_port():
    """A port below the range that the system hands to outgoing connections."""
    while True:
        port = 12_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _handed_out:
                _handed_out.add(port)
                return port


def is_listening(port, host="127.0.0.1"):
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def program(name, *folders):
    """The path of a server program, or else the test is skipped."""
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or pytest.skip(f"{name} is not installed")


class Server:
    """A process that a test can stop, kill and start again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = list(map(str, command)), log, options
        self.process = None

    def is_ready(self):
        return True

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        """Ask it to stop, and return its exit status."""
        self.process.send_signal(self.stop_signal)
        return self.process.wait(90)

    def kill(self):
        """SIGKILL, for it and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Redis(Server):
    def __init__(self, folder, host="127.0.0.1"):
        port = free_port()
        options = ["--bind", host, "--port", port, "--save", "", "--protected-mode", "no"]
        super().__init__([program("redis-server"), *options], folder / "redis.log", cwd=folder)
        self.url = f"redis://{host}:{port}/0"
        self.client = redis.Redis(host, port, retry=None)

    def is_ready(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False


class PgBouncer(Server):
    """In transaction mode. It wipes a connection after each, so relying on one always fails."""

    def __init__(self, folder, host, postgres_port, **options):
        self.host, self.port = host, free_port()
        (folder / "users.txt").write_text('"test" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={host} port={postgres_port}\n"
            f"[pgbouncer]\nlisten_addr = {host}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\nmax_client_conn = 500\n"
            "pool_mode = transaction\nserver_reset_query_always = 1\n"
            "server_idle_timeout = 1\nserver_login_retry = 1\n"
        )
        command = [program("pgbouncer"), "pgbouncer.ini"]
        super().__init__(command, folder / "pgbouncer.log", **options)
        self.url = f"postgresql://test@{host}:{self.port}"

    def is_ready(self):
        return is_listening(self.port, self.host)


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, host="127.0.0.1", durable=False):
        initdb = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))))
        self.folder = Path(tempfile.mkdtemp(prefix="fisherline-postgres-"))
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            options["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        data, port = self.folder / "data", free_port()
        setup = [initdb, "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet trust\n")
        command = [initdb.resolve().with_name("postgres"), "-D", data, "-h", host, "-p", port]
        command += ["-k", "", "-c", f"fsync={durable}"]
        super().__init__(command, self.folder / "postgres.log", **options)
        self.host, self.port, self.url = host, port, f"postgresql://test@{host}:{port}"
        self.pooler = None

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
            return True
        return False

    def new_ledger(self):
        """A copy of an empty ledger, which takes a fifth of the time of the migrations."""
        return self.new_database(template=self._migrated)

    @cached_property
    def _migrated(self):
        url = self.new_database(pooled=False)
        with closing(Ledger(url, close_after_days=1)) as ledger, ledger.read():
            return url.rpartition("/")[2]

    def new_database(self, pooled=ALWAYS_POOLED, template="template1"):
        name = f"ledger_{secrets.token_hex(6)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        if pooled and not self.pooler:
            self.pooler = PgBouncer(self.folder, self.host, self.port, **self.options).start()
        return f"{self.pooler.url if pooled else self.url}/{name}"

    def remove(self):
        if self.pooler:
            self.pooler.kill()
        self.stop()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres().start()
    yield server
    server.remove()


@pytest.fixture
def redis_server(tmp_path):
    server = Redis(tmp_path).start()
    yield server
    server.kill()
