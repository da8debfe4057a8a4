"""Stand-ins for external-attacher and external-resizer."""

import threading
import time
from abc import ABC, abstractmethod

from . import Json
from .cluster import CORE, STORAGE, api
from .faults import Faults, Refused
from .scenario import size_in_bytes


class Sidecar(ABC):
    """One life of a sidecar: a worker for each object that needs one, until `stopped`."""

    collection: str
    period: float

    def __init__(self, faults: Faults, config: Json, node: str) -> None:
        self.faults, self.config, self.node, self.stopped = faults, config, node, False
        threading.Thread(target=self.watch, daemon=True).start()

    @abstractmethod
    def needs_work(self, item: Json) -> bool: ...

    @abstractmethod
    def sync(self, name: str) -> None: ...

    def watch(self) -> None:
        workers: dict[str, threading.Thread] = {}
        while not self.stopped:
            busy = {name for name, worker in workers.items() if worker.is_alive()}
            for item in api("GET", self.collection)["items"]:
                name = item["metadata"]["name"]
                if name not in busy and self.needs_work(item):
                    workers[name] = threading.Thread(target=self.sync, args=(name,), daemon=True)
                    workers[name].start()
            time.sleep(self.period)

    def patch(self, path: str, body: Json) -> None:
        """A call in flight outlives a stopped sidecar, but its result is lost."""
        if not self.stopped:
            api("PATCH", path, body)


class Attacher(Sidecar):
    collection, period = f"{STORAGE}/volumeattachments", 0.1

    def needs_work(self, item: Json) -> bool:
        return "deletionTimestamp" in item["metadata"] or not item["status"]["attached"]

    def sync(self, name: str) -> None:
        path, backoff = f"{self.collection}/{name}", 1
        while not self.stopped and (attachment := api("GET", path)) and self.needs_work(attachment):
            node, deleted = attachment["spec"]["nodeName"], "deletionTimestamp" in attachment["metadata"]
            request = {"volume_id": "vol" + attachment["spec"]["source"]["persistentVolumeName"][2:], "node_id": node}
            try:
                if deleted:
                    self.faults.call(node, "ControllerUnpublishVolume", request, lambda _: None)
                    self.patch(path, {"metadata": {"finalizers": []}})
                else:
                    self.patch(path, {"metadata": {"finalizers": ["external-attacher/probe"]}})
                    self.faults.call(node, "ControllerPublishVolume", request, lambda _: None)
                    status = {"attached": True, "attachError": None, "attachmentMetadata": {"device": "/dev/mock"}}
                    self.patch(f"{path}/status", {"status": status})
                return
            except Refused as refusal:
                error = {"message": "rpc error: code = {} desc = {}".format(*refusal.args)}
                self.patch(f"{path}/status", {"status": {"detachError" if deleted else "attachError": error}})
                self.back_off(path, deleted, backoff)
                backoff = min(backoff * 2, 300)

    def back_off(self, path: str, deleted: bool, seconds: float) -> None:
        """A deletion cuts the wait short."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and (item := api("GET", path)):
            if ("deletionTimestamp" in item["metadata"]) != deleted:
                return
            time.sleep(self.period)


def resize_status(claim: Json) -> str:
    return str(claim["status"].get("allocatedResourceStatuses", {}).get("storage", ""))


class Resizer(Sidecar):
    """Only the path on which ControllerExpandVolume succeeds: what is recorded is the kubelet's part."""

    collection, period = f"{CORE}/persistentvolumeclaims", 0.2

    def needs_work(self, item: Json) -> bool:
        if self.config["expansion"] == "None" or resize_status(item).startswith("NodeResize"):
            return False
        wanted = item["spec"]["resources"]["requests"]["storage"]
        return size_in_bytes(wanted) > size_in_bytes(item["status"]["capacity"]["storage"])

    def sync(self, name: str) -> None:
        path = f"{self.collection}/{name}"
        claim = api("GET", path)
        size, old = claim["spec"]["resources"]["requests"], claim["status"]["capacity"]["storage"]

        def mark(status: str | None, **more: object) -> None:
            self.patch(f"{path}/status", {"status": {"allocatedResourceStatuses": {"storage": status}, **more}})

        resizing, pending = ({"type": name, "status": "True"} for name in ("Resizing", "FileSystemResizePending"))
        mark("ControllerResizeInProgress", allocatedResources=size, conditions=[resizing])
        if self.config["expansion"] != "Node":
            capacity_range = {"required_bytes": str(size_in_bytes(size["storage"]))}
            request = {"volume_id": f"vol-{name}", "capacity_range": capacity_range}
            self.faults.call(self.node, "ControllerExpandVolume", request, lambda _: None)
        volume, grown = f"/api/v1/persistentvolumes/pv-{name}", {"spec": {"capacity": size}}
        if self.config["expansion"] == "Controller":
            self.patch(volume, grown)
            self.patch(
                path, {"metadata": {"annotations": {"volume.kubernetes.io/node-expansion-not-required": "true"}}}
            )
            mark(None, capacity=size, conditions=[])
        else:
            before = {"volume.alpha.kubernetes.io/pre-resize-capacity": old}
            self.patch(volume, grown | {"metadata": {"annotations": before}})
            mark("NodeResizePending", conditions=[resizing, pending])


SIDECARS: dict[str, type[Sidecar]] = {"attacher": Attacher, "resizer": Resizer}
