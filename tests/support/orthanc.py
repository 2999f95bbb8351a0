"""A real Orthanc with DICOMweb.

It cannot be bound to loopback, so it runs in a network namespace of its own, and relays make its
ports appear on our loopback, and ours on its.
"""

import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.servers import Server, free_port, program

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_RELAY = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py"))]


class Orthanc(Server):
    """Its AE title is PACS. It knows FISHERLINE, and C-MOVEs to it at `fisherline_port`.

    `settings` go into Orthanc's configuration. After `kill` or `stop`, `start` brings it back
    with what it had stored.
    """

    def __init__(self, folder, fisherline_port=None, **settings):
        unshare = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
        if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
            pytest.skip("network namespaces are not allowed here")
        if not DICOMWEB_PLUGIN.exists():
            pytest.skip("orthanc-dicomweb is not installed")
        folder.mkdir(parents=True, exist_ok=True)
        self.dicom_port, http_port = free_port(), free_port()
        self.fisherline_port = back = fisherline_port or free_port()
        self.dicom_url = f"dicom://PACS@127.0.0.1:{self.dicom_port}"
        self.dicomweb_url = f"http://127.0.0.1:{http_port}/dicom-web"
        self.rest = httpx.Client(
            base_url=f"http://127.0.0.1:{http_port}", timeout=60, trust_env=False
        )
        configuration = {
            "DicomAet": "PACS",
            "DicomPort": self.dicom_port,
            "HttpPort": http_port,
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(DICOMWEB_PLUGIN)],
            "DicomModalities": {"fisherline": ["FISHERLINE", "127.0.0.1", back]},
            **settings,
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration))
        routes = [(self.dicom_port, "dicom.sock"), (http_port, "http.sock"), ("back.sock", back)]
        outside = [*_RELAY, *(f"{ours}={theirs}" for ours, theirs in routes)]
        inside = [*_RELAY, *(f"{theirs}={ours}" for ours, theirs in routes)]
        script = (
            f"{program('ip')} link set lo up; {shlex.join(inside)} &"
            f" exec {program('Orthanc')} orthanc.json"
        )
        whole = f"{shlex.join(outside)} & exec {shlex.join([*unshare, 'sh', '-c', script])}"
        super().__init__(["sh", "-c", whole], folder / "orthanc.log", cwd=folder)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.rest.get("/system").is_success
        return False

    def stop(self):
        status = super().stop()
        self.kill()  # the relays
        return status

    def inside(self, *command):
        """The command line that runs `command` beside Orthanc, with no relay between them."""
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        return ["nsenter", "--target", str(self.process.pid), "--net", *user, *map(str, command)]

    def put(self, *paths):
        for path in paths:
            self.rest.post("/instances", content=path.read_bytes()).raise_for_status()

    def instances(self, **query):
        """Orthanc's ids of the instances that match, say, `StudyInstanceUID=…, Modality="SR"`."""
        found = self.rest.post("/tools/find", json={"Level": "Instance", "Query": query})
        return found.raise_for_status().json()

    def download(self, instance, path):
        path.write_bytes(self.rest.get(f"/instances/{instance}/file").raise_for_status().content)
        return path
