"""Screening: the two pipelines, their statistics, and the runners that execute them."""

import os

# Otherwise ONNX Runtime reports this machine and its use to Microsoft. Its own switch for that
# comes too late: the first event is recorded while it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
