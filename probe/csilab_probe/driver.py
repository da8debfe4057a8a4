"""The stand-ins for a node plugin and its registrar."""

import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict

from . import Json
from .cluster import LAB, Node
from .faults import Exited, Faults, Refused
from .wire import METHODS


def backing(volume_id: str) -> Path:
    """A directory, or for a block volume a link to its loop device."""
    path = LAB / "storage" / volume_id
    if not path.exists():
        path.mkdir(parents=True)
    return path.resolve()


class Driver(grpc.GenericRpcHandler):
    """The node plugin and the registrar of one node."""

    def __init__(self, node: Node, config: Json, faults: Faults) -> None:
        self.node, self.config, self.faults = node, config, faults
        self.csi_socket = node.root / "plugins" / config["name"] / "csi.sock"
        self.registration_socket = node.root / "plugins_registry" / f"{config['name']}-reg.sock"
        self.servers: dict[Path, grpc.Server] = {}
        self.registered = False
        self.registrar_exits = 0

    def listen(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.close(path, leave_socket=False)  # A server that stopped later would unlink its successor's socket.
        server = self.servers[path] = grpc.server(ThreadPoolExecutor(64), handlers=[self])
        server.add_insecure_port(f"unix://{path}")
        server.start()

    def close(self, path: Path, leave_socket: bool) -> None:
        if path in self.servers:
            self.servers.pop(path).stop(0).wait(1)
        path.unlink(missing_ok=True)
        if leave_socket:
            with socket.socket(socket.AF_UNIX) as dead:
                dead.bind(str(path))

    def restart_registrar(self) -> None:
        """As a container in a crash loop: at once the first time, then after a back-off."""
        self.close(self.registration_socket, leave_socket=True)
        self.registrar_exits += 1
        time.sleep(1 if self.registrar_exits == 1 else min(10 * 2 ** (self.registrar_exits - 2), 300))
        if self.registration_socket.exists() and self.registration_socket not in self.servers:
            self.listen(self.registration_socket)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        method = details.method.rpartition("/")[2]
        if not hasattr(self, method):
            return None
        request_type, response_type = METHODS[details.method]

        def handle(message: Any, context: grpc.ServicerContext) -> Any:
            request = MessageToDict(message, preserving_proto_field_name=True)
            try:
                response = self.faults.call(self.node.name, method, request, getattr(self, method))
            except Exited:
                gone = threading.Event()
                context.add_callback(gone.set)
                threading.Thread(target=self.restart_registrar, daemon=True).start()
                gone.wait()
                response = {}
            except Refused as refusal:
                code, text = refusal.args
                name = re.sub("(?<=.)(?=[A-Z])", "_", code).upper().replace("CANCELED", "CANCELLED")
                context.abort(grpc.StatusCode[name], text)
            return ParseDict(response, response_type())

        return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString, response_type.SerializeToString)

    def GetInfo(self, _: Json) -> Json:
        return {
            "type": "CSIPlugin",
            "name": self.config["name"],
            "endpoint": str(self.csi_socket),
            "supported_versions": ["1.0.0"],
        }

    def NotifyRegistrationStatus(self, request: Json) -> None:
        self.registered = request.get("plugin_registered", False)
        if not self.registered and self.config.get("registrarRestarts"):
            raise Exited

    def NodeGetInfo(self, _: Json) -> Json:
        return {"node_id": self.node.name}

    def NodeGetCapabilities(self, _: Json) -> Json:
        names = {
            "stage": "STAGE_UNSTAGE_VOLUME",
            "mountGroup": "VOLUME_MOUNT_GROUP",
            "singleNodeMultiWriter": "SINGLE_NODE_MULTI_WRITER",
            "stats": "GET_VOLUME_STATS",
        }
        offered = [name for key, name in names.items() if self.config.get(key)]
        if self.config["expansion"] in ("Both", "Node"):
            offered.append("EXPAND_VOLUME")
        return {"capabilities": [{"rpc": {"type": name}} for name in offered]}

    def NodeExpandVolume(self, request: Json) -> Json:
        return {"capacity_bytes": request["capacity_range"]["required_bytes"]}

    def NodeGetVolumeStats(self, request: Json) -> Json:
        usage = os.statvfs(self.node.view(request["volume_path"]))
        total, available = usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize
        return {"usage": [{"unit": "BYTES", "total": total, "available": available, "used": total - available}]}

    def NodeStageVolume(self, request: Json) -> None:
        staging = request["staging_target_path"]
        if "block" not in request["volume_capability"] and staging not in self.node.mounts():
            self.node.sh(f"mount --bind --make-private {backing(request['volume_id'])} {staging}")

    def NodeUnstageVolume(self, request: Json) -> None:
        if request["staging_target_path"] in self.node.mounts():
            self.node.sh(f"umount {request['staging_target_path']}")

    def NodePublishVolume(self, request: Json) -> None:
        target, source = request["target_path"], backing(request["volume_id"])
        if target in self.node.mounts():
            return
        if "block" in request["volume_capability"]:
            Path(target).touch()
        else:
            source = request.get("staging_target_path", source)
            if "staging_target_path" in request and source not in self.node.mounts():
                raise Refused("FailedPrecondition", "volume is not staged")
            Path(target).mkdir(exist_ok=True)
        self.node.sh(f"mount --bind --make-private -o {'ro' if request.get('readonly') else 'rw'} {source} {target}")

    def NodeUnpublishVolume(self, request: Json) -> None:
        target = Path(request["target_path"])
        if str(target) in self.node.mounts():
            self.node.sh(f"umount {target}")
        try:
            os.rmdir(target) if target.is_dir() else target.unlink(missing_ok=True)
        except OSError as error:
            raise Refused("Internal", f"cannot remove the target path: {error.strerror}") from None
