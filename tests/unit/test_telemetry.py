"""A hospital's machine reports to nobody but the destinations in its settings."""

import subprocess
import sys


def test_onnx_runtime_keeps_no_device_id_and_queues_no_events(tmp_path):
    load = "import fisherline_workers.mammography.networks"
    subprocess.run([sys.executable, "-c", load], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
