"""Stands in for a node's kubelet, for the task pods that the driver creates to expand a volume.

Usage: tasks.py NODE DISK, where DISK is the directory that stands for the node's root. A pod's image is this machine's
files. It reads the kubeconfig that csilab writes, which is JSON.
"""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PODS = "/api/v1/namespaces/kube-system/pods"

# Runs a command in a new root, so that the volume's mount point is not made on the machine.
CONTAINER = """
root=$1 source=$2 target=$3; shift 3
mount -t tmpfs image "$root"
for part in /*/; do mkdir "$root$part"; mount --rbind "$part" "$root$part"; done
mkdir -p "$source" "$root$target"
mount --bind "$source" "$root$target"
exec chroot "$root" "$@"
"""


def call(method: str, path: str, body: object = None) -> Iterator[Any]:
    """Yields each JSON line of the API server's answer."""
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {user['token']}", "Content-Type": "application/merge-patch+json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(cluster["server"] + path, data, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with opener.open(request) as answer:
        yield from map(json.loads, answer)


def run(pod: dict[str, Any], disk: str) -> None:
    [container] = pod["spec"]["containers"]
    mount = container["volumeMounts"][0]
    [source] = [volume["hostPath"]["path"] for volume in pod["spec"]["volumes"] if volume["name"] == mount["name"]]
    with tempfile.TemporaryDirectory(dir=disk) as root:
        words = [root, disk + source, mount["mountPath"], *container["command"], *container["args"]]
        code = subprocess.call(["unshare", "--mount", "sh", "-ec", CONTAINER, "container", *words])
    ended = {"name": container["name"], "image": container["image"], "state": {"terminated": {"exitCode": code}}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [ended]}
    list(call("PATCH", f"{PODS}/{pod['metadata']['name']}/status", {"status": status}))


def main() -> None:
    node, disk = sys.argv[1:]
    while True:
        # A watch begins with the objects that exist.
        for event in call("GET", f"{PODS}?watch=true&fieldSelector=status.phase=Pending"):
            pod = event["object"]
            if event["type"] == "ADDED" and pod["spec"].get("nodeSelector") == {"kubernetes.io/hostname": node}:
                run(pod, disk)


if __name__ == "__main__":
    main()
