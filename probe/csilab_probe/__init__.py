"""Records csilab's scenarios on a real Kubernetes. See docs/probe.md."""

from pathlib import Path
from typing import Any

Json = dict[str, Any]
PROJECT = Path(__file__).resolve().parents[2]


class ProbeError(Exception):
    """Something that the user can mend; its message says what."""
