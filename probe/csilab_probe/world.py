"""The cluster that a scenario's top-level keys describe, and what can be seen of it."""

import threading
import time
from pathlib import Path

from . import Json, cluster
from .cluster import CORE, LAB, STORAGE, ControllerManager, Node, api, sh, until
from .driver import Driver, backing
from .faults import Faults
from .scenario import VOLUME_SECRETS
from .sidecars import SIDECARS, Sidecar, resize_status
from .trace import Trace

DRIVER_DEFAULTS = {
    "name": "mock.csilab.test",
    "attachRequired": True,
    "stage": True,
    "registered": True,
    "expansion": "Both",
}
VOLUME_DIRECTORIES = ("pods/*/volumes", "pods/*/volume-subpaths", "pods/*/volumeDevices", "plugins/kubernetes.io")
CLASS = "expandable"


class World:
    def __init__(self, scenario: Json) -> None:
        self.scenario, self.trace = scenario, Trace()
        self.record, self.faults, self.controller = self.trace.record, Faults(self.trace), ControllerManager()
        self.config: Json = DRIVER_DEFAULTS | scenario.get("driver", {})
        self.volumes: dict[str, Json] = {name: spec or {} for name, spec in scenario.get("volumes", {}).items()}
        self.node_names: list[str] = scenario.get("nodes", ["node-1"])
        self.first = self.node_names[0]
        self.nodes: dict[str, Node] = {}
        self.drivers: dict[str, Driver] = {}
        self.sidecars: dict[str, Sidecar] = {}
        self.expanded: set[str] = set()
        self.loop_devices: list[str] = []

    def set_up(self) -> None:
        cluster.write_image()
        cluster.start_control_plane()
        self.controller.start()
        keys = ("attachRequired", "podInfoOnMount", "requiresRepublish", "fsGroupPolicy", "tokenRequests")
        spec = {key: self.config[key] for key in keys if key in self.config}
        spec["volumeLifecycleModes"] = self.config.get("volumeLifecycleModes", ["Persistent", "Ephemeral"])
        api("POST", f"{STORAGE}/csidrivers", {"metadata": {"name": self.config["name"]}, "spec": spec})
        storage_class = {"provisioner": self.config["name"], "allowVolumeExpansion": True}
        api("POST", f"{STORAGE}/storageclasses", {"metadata": {"name": CLASS}, **storage_class})
        for index, name in enumerate(self.node_names):
            self.nodes[name] = Node(name, index)
            self.drivers[name] = Driver(self.nodes[name], self.config, self.faults)
        for name, data in self.scenario.get("secrets", {}).items():
            self.create_secret(name, data)
        for name, volume in self.volumes.items():
            self.create_volume(name, volume)
        for driver in self.drivers.values():
            self.bring_up(driver)
        claims = f"{CORE}/persistentvolumeclaims"
        until(
            "the claims to bind", lambda: all(c["status"]["phase"] == "Bound" for c in api("GET", claims)["items"]), 60
        )
        threading.Thread(target=self.watch_events, daemon=True).start()
        for name in SIDECARS:
            self.start_sidecar(name)
        time.sleep(3)

    def bring_up(self, driver: Driver) -> None:
        node = driver.node
        until(f"{node.name} to be ready", node.is_ready, 60)
        self.record("node", name=node.name, root=str(node.root), kubelet=node.status()["nodeInfo"]["kubeletVersion"])
        driver.listen(driver.csi_socket)
        if self.config["registered"]:
            driver.listen(driver.registration_socket)
            until("registration", lambda: driver.registered, 60)

    def tear_down(self) -> None:
        """Removes what would outlive the namespaces."""
        for node in self.nodes.values():
            node.remove_containers()
        for device in self.loop_devices:
            sh(f"for d in $(losetup -nO NAME -j {device}) {device}; do losetup -d $d; done")

    def start_sidecar(self, name: str) -> None:
        if name not in self.sidecars:
            self.sidecars[name] = SIDECARS[name](self.faults, self.config, self.first)

    def stop_sidecar(self, name: str) -> None:
        if name in self.sidecars:
            self.sidecars.pop(name).stopped = True

    def create_secret(self, name: str, data: Json) -> None:
        api("POST", f"{CORE}/secrets", {"metadata": {"name": name}, "stringData": data})

    def create_volume(self, name: str, volume: Json) -> None:
        handle, size = f"vol-{name}", {"storage": volume.get("size", "1Gi")}
        common = {
            "accessModes": [volume.get("accessMode", "ReadWriteOnce")],
            "storageClassName": CLASS,
            "volumeMode": volume.get("volumeMode", "Filesystem"),
        }
        spec = common | {"capacity": size, "mountOptions": volume.get("mountOptions", [])}
        if common["volumeMode"] == "Block" or volume.get("local") == "Device":
            sh(f"mkdir -p {LAB}/storage && truncate -s 64M {LAB}/{handle}.img")
            self.loop_devices.append(sh(f"losetup --find --show {LAB}/{handle}.img").strip())
            (LAB / "storage" / handle).symlink_to(self.loop_devices[-1])
        if "local" in volume:
            host = {"key": "kubernetes.io/hostname", "operator": "In", "values": [self.first]}
            spec["local"] = {"path": str(backing(handle))}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
        else:
            spec["csi"] = {
                "driver": self.config["name"],
                "volumeHandle": handle,
                "fsType": volume.get("fsType", ""),
                "volumeAttributes": volume.get("parameters", {}),
            }
            for key in VOLUME_SECRETS:
                if key in volume:
                    spec["csi"][key + "Ref"] = {"name": volume[key], "namespace": "default"}
        api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": f"pv-{name}"}, "spec": spec})
        claim = common | {"volumeName": f"pv-{name}", "resources": {"requests": size}}
        api("POST", f"{CORE}/persistentvolumeclaims", {"metadata": {"name": name}, "spec": claim})
        self.record("volume", name=name, pv=f"pv-{name}", handle=handle)

    def watch_events(self) -> None:
        kinds, seen = {"Pod": ("event", "pod"), "PersistentVolumeClaim": ("claimEvent", "claim")}, set()
        while True:
            for event in api("GET", f"{CORE}/events?fieldSelector=involvedObject.kind!=Node")["items"]:
                key, subject = (event["metadata"]["name"], event.get("count")), event["involvedObject"]
                if key not in seen and subject["kind"] in kinds:
                    seen.add(key)
                    kind, field = kinds[subject["kind"]]
                    self.record(kind, **{field: subject["name"]}, reason=event["reason"], message=event["message"])
            time.sleep(0.3)

    def container_of(self, pod: Json) -> int:
        """The ID of its first process."""
        return self.nodes[pod["spec"]["nodeName"]].process_of(pod["status"]["containerStatuses"][0]["containerID"])

    def seen_by_pod(self, where: Json, path: str) -> Path:
        """`path` inside the pod's first mount of the volume, as its container sees it."""
        pod = api("GET", f"{CORE}/pods/{where['pod']}")
        mount = next(m for m in pod["spec"]["containers"][0]["volumeMounts"] if m["name"] == where["volume"])
        return Path(f"/proc/{self.container_of(pod)}/root{mount['mountPath']}") / path

    def claim(self, name: str) -> Json:
        claim = api("GET", f"{CORE}/persistentvolumeclaims/{name}")
        conditions = sorted(condition["type"] for condition in claim["status"].get("conditions", []))
        state = {
            "capacity": claim["status"]["capacity"]["storage"],
            "resize": resize_status(claim),
            "conditions": conditions,
        }
        return {key: value for key, value in state.items() if value}

    def inspect(self, label: str) -> None:
        for name in sorted(self.expanded):
            self.record("claim", label=label, name=name, **self.claim(name))
        for name, node in self.nodes.items():
            mounts, paths = node.mounts(), {}
            pending = [path for pattern in VOLUME_DIRECTORIES for path in node.root.glob(pattern)]
            while pending:
                path = pending.pop()
                key = str(path.relative_to(node.root))
                if str(path) in mounts:
                    paths[key] = "mount " + " ".join(mounts[str(path)])
                elif path.is_symlink():
                    paths[key] = "link"
                elif path.is_dir():
                    paths[key] = "dir"
                    pending += path.iterdir()
                else:
                    paths[key] = path.read_text()
            status = node.status()
            self.record(
                "inspect",
                label=label,
                node=name,
                paths=dict(sorted(paths.items())),
                volumesInUse=status.get("volumesInUse", []),
                volumesAttached=[volume["name"] for volume in status.get("volumesAttached", [])],
            )
