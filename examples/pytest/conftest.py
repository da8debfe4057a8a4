"""Fixtures for tests against `csilab serve`. Copy this file as it is."""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
import pytest


class Control:
    """The control API, which is HTTP on a unix socket."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, method: str, url: str, body: object = None) -> Any:
        with socket.socket(socket.AF_UNIX) as unix:
            unix.connect(str(self.path))
            connection = http.client.HTTPConnection("csilab")
            connection.sock = unix
            connection.request(method, url, None if body is None else json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status == 200, f"{method} {url}: {answer}"
        return answer


@pytest.fixture(scope="session")
def server() -> Iterator[Path]:
    """The directory of the mock's sockets. A socket's path has at most 107 bytes, which `tmp_path` can exceed."""
    with tempfile.TemporaryDirectory() as directory:
        sockets = ["--endpoint", f"unix://{directory}/csi.sock", "--control", f"unix://{directory}/control.sock"]
        with subprocess.Popen(["csilab", "serve", *sockets], stderr=subprocess.PIPE, text=True) as process:
            try:
                # It prints nothing until every socket listens.
                line = process.stderr.readline() if process.stderr else ""
                assert line.startswith("serving "), line
                yield Path(directory)
            finally:
                process.terminate()


@pytest.fixture(scope="session")
def csi(server: Path) -> SimpleNamespace:
    """CSI's messages and stubs, compiled from `csilab proto`."""
    (server / "csi.proto").write_bytes(subprocess.check_output(["csilab", "proto"]))
    sys.path.append(str(server))
    messages, services = grpc.protos_and_services("csi.proto")
    return SimpleNamespace(**{**vars(messages), **vars(services)})


@pytest.fixture
def control(server: Path) -> Control:
    """The control API of a mock that has just been reset."""
    control = Control(server / "control.sock")
    control("POST", "/reset")
    return control


@pytest.fixture
def channel(server: Path, control: Control) -> Iterator[grpc.Channel]:
    """A connection to that mock."""
    with grpc.insecure_channel(f"unix://{server}/csi.sock") as channel:
        yield channel
