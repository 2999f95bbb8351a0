"""A real S3 server: SeaweedFS, on loopback unless told otherwise."""

import json
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.servers import Server, free_port, is_listening, program

BUCKET = "fisherline"


class ObjectStore(Server):
    """It keeps its data when it is killed and started again."""

    def __init__(self, host="127.0.0.1"):
        weed = program("weed")
        self.folder = Path(tempfile.mkdtemp(prefix="fisherline-s3-"))  # short, for its sockets
        self.host, self.port = host, free_port()
        self.endpoint = f"http://{host}:{self.port}"
        self.access_key, self.secret_key = secrets.token_hex(10), secrets.token_hex(20)
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            "dir": self.folder,
            "ip": host,
            "ip.bind": host,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "50ms",
            "volume.max": 64,
            "volume.minFreeSpace": 0,
            "volume.preStopSeconds": 0,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.iam": "false",
            "s3.ip.bind": host,
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port": self.port,
            "s3.port.grpc": free_port(),
            "s3.port.iceberg": 0,
        }
        for part in ("master", "volume", "filer"):
            options |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        super().__init__(command, self.folder / "weed.log", cwd=self.folder)
        self._grpc_ports = [port for name, port in options.items() if name.endswith(".grpc")]
        self.client = boto3.Session(self.access_key, self.secret_key, None, "us-east-1").client(
            "s3",
            endpoint_url=self.endpoint,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="standard"),
        )

    def is_ready(self):
        if not is_listening(self.port, self.host):
            return False
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            for _ in range(2):  # a new server stalls on its second write, for some seconds
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return True
        return False

    def new_storage(self):
        """The `storage` settings of an empty blob store."""
        return {
            "url": f"s3://{BUCKET}/{secrets.token_hex(6)}",
            "endpoint": self.endpoint,
            "access_key": self.access_key,
            "secret_key": self.secret_key,
        }

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)
        for port in self._grpc_ports:  # it makes a socket file beside each, wherever `dir` is
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()
