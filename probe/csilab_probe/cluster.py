"""A real control plane and real kubelets. Call only inside the namespaces that `recorder` makes."""

import hashlib
import http.client
import io
import json
import platform
import shutil
import ssl
import subprocess
import tarfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import Json

LAB = Path("/run/lab")
IMAGE = "localhost/sleep:1"
API = "127.0.0.1:6443"
CORE = "/api/v1/namespaces/default"
STORAGE = "/apis/storage.k8s.io/v1"
CONTROLLERS = "attachdetach,persistentvolume-binder,nodelifecycle,taint-eviction-controller,podgc"
# A container ends on SIGTERM, and on SIGUSR1 with the status that the file /code holds.
PROGRAM = "trap exit TERM; trap 'read code </code; exit $code' USR1; /busybox sleep 9999 & wait"
NODE_IP = "192.0.2.1"  # Added to this namespace's own loopback device: the kubelet refuses 127.0.0.1.
TLS = ssl._create_unverified_context()  # The API server signs its own certificate, on a private loopback device.
_connections = threading.local()


def sh(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, text=True, stdout=subprocess.PIPE).stdout


def spawn(log: str, command: str) -> subprocess.Popen[bytes]:
    """In a process group of its own, so that after Ctrl-C containerd is still there to remove its containers."""
    with open(LAB / f"{log}.log", "a") as file:
        return subprocess.Popen(command.split(), stdout=file, stderr=subprocess.STDOUT, process_group=0)


def kill(process: subprocess.Popen[bytes] | None) -> None:
    if process:
        process.kill()
        process.wait()


def until(what: object, holds: Callable[[], object], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what}")
        time.sleep(0.1)


def api(method: str, path: str, body: object = None) -> Any:
    """One API call; None where the object does not exist."""
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    # A handshake for each poll would cost more CPU than the whole cluster does.
    # The server closes a connection that has been idle for long.
    if time.monotonic() > getattr(_connections, "good_until", 0):
        _connections.api = http.client.HTTPSConnection(API, context=TLS)
    _connections.good_until = time.monotonic() + 30
    connection, headers = _connections.api, {"Authorization": "Bearer lab", "Content-Type": kind}
    try:
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
    except OSError:
        connection.close()
        raise
    if reply.status == 404:
        return None
    if reply.status >= 400:
        raise OSError(f"{method} {path}: {text}")
    return json.loads(text)


def isolate() -> None:
    """Give the cluster scratch directories of its own and keep it away from the kernel's settings."""
    for directory in ("/run", "/var/lib", "/var/log", "/opt/containerd", "/usr/libexec"):
        if Path(directory).is_dir():
            sh(f"mount -t tmpfs -o mode=755 lab {directory}")
    sh("mount --bind /proc/sys /proc/sys && mount -o remount,bind,ro /proc/sys")
    sh(f"ip link set lo up && ip address add {NODE_IP}/32 dev lo")
    (LAB / "cni").mkdir(parents=True)
    (LAB / "cni/lo.conf").write_text('{"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}')
    (LAB / "resolv.conf").touch()
    for setting in ("vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops"):  # The kubelet writes these.
        stand_in = LAB / Path(setting).name
        stand_in.write_text("0\n")
        sh(f"mount --bind {stand_in} /proc/sys/{setting}")


def write_image() -> None:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(shutil.which("busybox") or "busybox", "busybox")
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sh", "-c", PROGRAM]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer.getvalue()).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    members = {"layer.tar": layer.getvalue(), "config.json": json.dumps(config).encode()}
    members["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(LAB / "image.tar", "w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def start_control_plane() -> None:
    sh(f"openssl ecparam -name prime256v1 -genkey -noout -out {LAB}/key")
    (LAB / "tokens").write_text("lab,lab,lab,system:masters\n")
    (LAB / "kubeconfig").write_text(
        json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "lab",
                "clusters": [
                    {"name": "lab", "cluster": {"server": f"https://{API}", "insecure-skip-tls-verify": True}}
                ],
                "users": [{"name": "lab", "user": {"token": "lab"}}],
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            }
        )
    )
    spawn(
        "etcd",
        f"etcd --data-dir {LAB}/etcd --listen-client-urls http://127.0.0.1:2379 "
        "--advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380",
    )
    spawn(
        "apiserver",
        f"kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir={LAB}/certs "
        f"--bind-address=127.0.0.1 --advertise-address={NODE_IP} --endpoint-reconciler-type=none "
        f"--service-account-key-file={LAB}/key --service-account-signing-key-file={LAB}/key "
        f"--service-account-issuer=lab --token-auth-file={LAB}/tokens --service-cluster-ip-range=198.51.100.0/24",
    )

    def ready() -> object:
        try:
            return api("GET", CORE)
        except OSError:
            return None

    until("the API server", ready, 120)
    api("POST", f"{CORE}/serviceaccounts", {"metadata": {"name": "default"}})


class ControllerManager:
    """kube-controller-manager, with the controllers that bear on volumes."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.process = self.process or spawn(
            "controllers",
            f"kube-controller-manager --kubeconfig={LAB}/kubeconfig --leader-elect=false "
            f"--secure-port=0 --controllers={CONTROLLERS} -v=4",
        )

    def stop(self) -> None:
        kill(self.process)
        self.process = None


class Node:
    """One kubelet with its own containerd and its own mount namespace."""

    def __init__(self, name: str, index: int) -> None:
        self.name, self.home = name, LAB / name
        self.root = self.home / "kubelet"
        self.root.mkdir(parents=True)
        self.kubelet: subprocess.Popen[bytes] | None = None
        self.holder = spawn(f"{name}-holder", "unshare --mount --propagation private sleep infinity").pid
        until("the node's namespace", lambda: Path(f"/proc/{self.holder}/comm").read_text() == "sleep\n", 10)
        self.enter = f"nsenter --target {self.holder} --mount"
        self.sh("mount --make-rshared /")
        self.ctr = f"{self.enter} ctr -a {self.home}/cri.sock -n k8s.io"
        (self.home / "containerd.toml").write_text(f"""version = 2
            root = "{self.home}/cri"
            state = "{self.home}/cri-state"
            grpc.address = "{self.home}/cri.sock"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{IMAGE}"
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            containerd.snapshotter = "native"
            cni.conf_dir = "{LAB}/cni"
        """)
        (self.home / "kubelet.json").write_text(
            json.dumps(
                {
                    "apiVersion": "kubelet.config.k8s.io/v1beta1",
                    "kind": "KubeletConfiguration",
                    "containerRuntimeEndpoint": f"unix://{self.home}/cri.sock",
                    "address": "127.0.0.1",
                    "port": 10250 + index,
                    "healthzPort": 0,
                    "authentication": {"webhook": {"enabled": False}},
                    "authorization": {"mode": "AlwaysAllow"},
                    "cgroupsPerQOS": False,
                    "enforceNodeAllocatable": [],
                    "failSwapOn": False,
                    "makeIPTablesUtilChains": False,
                    "localStorageCapacityIsolation": False,
                    "imageGCHighThresholdPercent": 100,
                    "evictionHard": {"memory.available": "1Mi"},
                    "resolvConf": f"{LAB}/resolv.conf",
                    "podLogsDir": f"{self.home}/logs",
                    "featureGates": {"KubeletInUserNamespace": True},
                }
            )
        )
        spawn(f"{name}-containerd", f"{self.enter} containerd -c {self.home}/containerd.toml")
        until("containerd", (self.home / "cri.sock").exists, 60)
        sh(f"{self.ctr} images import --snapshotter native {LAB}/image.tar")
        self.start_kubelet()

    def sh(self, command: str) -> str:
        return sh(f"{self.enter} {command}")

    def view(self, path: Path | str) -> Path:
        """`path` with this node's mounts in place."""
        return Path(f"/proc/{self.holder}/root{path}")

    def mounts(self) -> dict[str, list[str]]:
        """Mount point under the kubelet's root -> 'ro' or 'rw' for each mount stacked on it."""
        found: dict[str, list[str]] = {}
        for fields in map(str.split, Path(f"/proc/{self.holder}/mountinfo").read_text().splitlines()):
            if fields[4].startswith(f"{self.root}/"):
                found.setdefault(fields[4], []).append(fields[5][:2])
        return found

    def start_kubelet(self) -> None:
        self.kubelet = self.kubelet or spawn(
            f"{self.name}-kubelet",
            f"{self.enter} kubelet --config={self.home}/kubelet.json --kubeconfig={LAB}/kubeconfig -v=4 "
            f"--root-dir={self.root} --cert-dir={self.home}/pki --hostname-override={self.name} --node-ip={NODE_IP}",
        )

    def stop_kubelet(self) -> None:
        kill(self.kubelet)
        self.kubelet = None

    def lose_power(self) -> None:
        self.stop_kubelet()
        for task in sh(f"{self.ctr} tasks ls -q").split():
            sh(f"{self.ctr} tasks kill -s 9 {task} || true")
        for point, stack in sorted(self.mounts().items(), reverse=True):
            for _ in stack:
                self.sh(f"umount --lazy {point} || true")

    def remove_containers(self) -> None:
        """Their cgroups would outlive the namespaces."""
        self.stop_kubelet()
        for task in sh(f"{self.ctr} tasks ls -q").split():
            sh(f"{self.ctr} tasks delete --force {task} 2>/dev/null || true")

    def status(self) -> Json:
        return dict((api("GET", f"/api/v1/nodes/{self.name}") or {}).get("status", {}))

    def set_out_of_service(self, tainted: bool) -> None:
        path, key = f"/api/v1/nodes/{self.name}", "node.kubernetes.io/out-of-service"
        taints = [taint for taint in api("GET", path)["spec"].get("taints", []) if taint["key"] != key]
        if tainted:
            taints.append({"key": key, "value": "nodeshutdown", "effect": "NoExecute"})
        api("PATCH", path, {"spec": {"taints": taints}})

    def process_of(self, container_id: str) -> int:
        tasks = sh(f"{self.ctr} tasks ls").split()
        return int(tasks[tasks.index(container_id.rpartition("/")[2]) + 1])

    def is_ready(self) -> bool:
        return any(c["type"] == "Ready" and c["status"] == "True" for c in self.status().get("conditions", []))
