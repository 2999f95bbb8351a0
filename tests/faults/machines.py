"""Network namespaces on one bridge, which lies in the harness's own namespace."""

import subprocess
from pathlib import Path

from tests.support.waiting import wait_for

HUB = "10.77.0.1"


def ip(words, *within):
    subprocess.run([*within, "ip", *words.split()], check=True)


def build_hub():
    ip("link add hub type bridge")
    ip(f"address add {HUB}/24 dev hub")
    ip("link set hub up")


class Machine:
    """It has its own host name and address, and an empty disk mounted over `disk`."""

    def __init__(self, number, disk):
        self.name = f"machine{number}"
        script = f'hostname {self.name} && mount -t tmpfs none "$0" && exec sleep infinity'
        self._holder = subprocess.Popen(["unshare", "-n", "-m", "-u", "sh", "-c", script, disk])
        pid = self._holder.pid
        wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n", self.name)
        self.enter = ["nsenter", "--net", "--mount", "--uts", f"--target={pid}", "--wd"]
        ip(f"link add {self.name} type veth peer name wire netns {pid}")
        ip(f"link set {self.name} master hub up")
        ip(f"address add 10.77.0.{10 + number}/24 dev wire", *self.enter)
        ip("link set wire up", *self.enter)

    def cut_off(self):
        """Its cable stays live, so packets vanish without an error."""
        ip(f"link set {self.name} nomaster")

    def let_back(self):
        ip(f"link set {self.name} master hub")
