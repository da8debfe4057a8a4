"""Plays a scenario's steps once. `recorder` runs this module as process 1 of new namespaces."""

import os
import shutil
import signal
import sys
import threading
import time
import traceback
from hashlib import sha256
from pathlib import Path
from shlex import quote

from . import Json, cluster
from .cluster import CORE, IMAGE, LAB, api, until
from .conditions import holds
from .scenario import load, seconds, split
from .trace import masked_step
from .world import World

# Without these, the API server would let a pod be evicted after five minutes on a dead node.
TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
    for key in ("not-ready", "unreachable")
]


class Replay(World):
    """Has a method `step_KEY` for each key of `scenario.STEPS`."""

    def __init__(self, scenario: Json) -> None:
        super().__init__(scenario)
        self.pods: dict[str, Json] = {}
        self.place = "setting up"

    def run(self) -> None:
        self.set_up()
        self.trace.start = time.monotonic()
        for index, step in enumerate(self.scenario["steps"], 1):
            key, argument = split(step)
            self.place = f"step {index}"
            self.record("step", index=index, step=masked_step(step))
            getattr(self, f"step_{key}")(argument)

    def step_createPod(self, pod: Json) -> None:
        volumes = {}
        container: Json = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never"}
        for index, use in enumerate(pod.get("volumes", [])):
            use = {"name": use} if isinstance(use, str) else use
            name, read_only = use["name"], use.get("readOnly", False)
            if "inline" in use:
                source = {
                    "csi": {"driver": self.config["name"], "volumeAttributes": use["inline"], "readOnly": read_only}
                }
            else:
                source = {"persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}
            volumes[name] = {"name": name} | source
            if self.volumes.get(name, {}).get("volumeMode") == "Block":
                container.setdefault("volumeDevices", []).append({"name": name, "devicePath": f"/dev/v{index}"})
            else:
                mount = {"name": name, "mountPath": f"/v{index}", "subPath": use.get("subPath", "")}
                container.setdefault("volumeMounts", []).append(mount)
        spec = {
            "nodeName": pod.get("node", self.first),
            "hostNetwork": True,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "containers": [container],
            "volumes": list(volumes.values()),
            "restartPolicy": pod.get("restartPolicy", "Always"),
            "tolerations": TOLERATIONS,
            "securityContext": {key: pod.get(key) for key in ("fsGroup", "fsGroupChangePolicy")},
        }
        self.pods[pod["name"]] = api("POST", f"{CORE}/pods", {"metadata": {"name": pod["name"]}, "spec": spec})
        self.record("pod", name=pod["name"], uid=self.pods[pod["name"]]["metadata"]["uid"])

    def step_deletePod(self, pod: Json | str) -> None:
        pod = {"name": pod} if isinstance(pod, str) else pod
        api("DELETE", f"{CORE}/pods/{pod['name']}", {"gracePeriodSeconds": 0} if pod.get("force") else {})

    def step_exitContainer(self, how: Json | str) -> None:
        how = {"name": how} if isinstance(how, str) else how
        process = self.container_of(api("GET", f"{CORE}/pods/{how['name']}"))
        Path(f"/proc/{process}/root/code").write_text(f"{how.get('code', 0)}\n")
        os.kill(process, signal.SIGUSR1)

    def step_expandClaim(self, claim: Json) -> None:
        self.expanded.add(claim["name"])
        wanted = {"spec": {"resources": {"requests": {"storage": claim["size"]}}}}
        api("PATCH", f"{CORE}/persistentvolumeclaims/{claim['name']}", wanted)

    def step_createSecret(self, secret: Json) -> None:
        self.create_secret(secret["name"], secret["data"])

    def step_deleteSecret(self, name: str) -> None:
        api("DELETE", f"{CORE}/secrets/{name}")

    def step_stopKubelet(self, node: str | None) -> None:
        self.nodes[node or self.first].stop_kubelet()
        self.drivers[node or self.first].registered = False

    def step_startKubelet(self, node: str | None) -> None:
        self.nodes[node or self.first].start_kubelet()

    def step_restartKubelet(self, node: str | None) -> None:
        self.step_stopKubelet(node)
        self.step_startKubelet(node)

    def step_stopController(self, _: None) -> None:
        self.controller.stop()

    def step_startController(self, _: None) -> None:
        self.controller.start()

    def step_restartController(self, _: None) -> None:
        self.controller.stop()
        self.controller.start()

    def step_stopSidecar(self, name: str) -> None:
        self.stop_sidecar(name)

    def step_startSidecar(self, name: str) -> None:
        self.start_sidecar(name)

    def step_restartSidecar(self, name: str) -> None:
        self.stop_sidecar(name)
        self.start_sidecar(name)

    def step_markOutOfService(self, node: str | None) -> None:
        self.nodes[node or self.first].set_out_of_service(True)

    def step_markInService(self, node: str | None) -> None:
        self.nodes[node or self.first].set_out_of_service(False)

    def step_powerOff(self, node: str | None) -> None:
        self.nodes[node or self.first].lose_power()
        self.step_stopDriver(node)
        self.step_unregisterDriver(node)

    def step_startDriver(self, node: str | None) -> None:
        driver = self.drivers[node or self.first]
        driver.listen(driver.csi_socket)

    def step_stopDriver(self, node: str | None) -> None:
        driver = self.drivers[node or self.first]
        driver.close(driver.csi_socket, leave_socket=True)

    def step_registerDriver(self, node: str | None) -> None:
        driver = self.drivers[node or self.first]
        driver.listen(driver.registration_socket)

    def step_unregisterDriver(self, node: str | None) -> None:
        driver = self.drivers[node or self.first]
        driver.close(driver.registration_socket, leave_socket=False)
        driver.registered = False

    def step_fault(self, rule: Json) -> None:
        self.faults.rules.append(dict(rule))

    def step_clearFaults(self, _: None) -> None:
        self.faults.rules = []

    def step_release(self, gate: str) -> None:
        self.faults.gates[gate].set()

    def step_sleep(self, duration: str) -> None:
        time.sleep(seconds(duration))

    def step_tamper(self, how: Json) -> None:
        """Acts on the node behind the kubelet's back."""
        pod = self.pods[how["pod"]] if "pod" in how else None
        node = self.nodes[pod["spec"]["nodeName"] if pod else how.get("node", self.first)]
        root, reference = node.root, node.home / "reference"
        if pod:
            base = root / "pods" / pod["metadata"]["uid"] / "volumes/kubernetes.io~csi" / f"pv-{how['volume']}"
        else:
            digest = sha256(f"vol-{how['volume']}".encode()).hexdigest()
            base = root / "plugins/kubernetes.io/csi" / self.config["name"] / digest
        if "write" in how:
            path = node.view(base / how["write"])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(how.get("content", ""))
        elif "remove" in how:
            node.sh(f"rm -d {quote(str(base / how['remove']))}")
        elif "unmount" in how:
            node.sh(f"umount {quote(str(base / how['unmount']))}")
        elif "addReference" in how:
            reference.mkdir(exist_ok=True)
            node.sh(f"mount --bind --make-private {quote(str(base / how['addReference']))} {reference}")
        else:
            node.sh(f"umount {reference}")

    def step_writeFile(self, file: Json) -> None:
        self.seen_by_pod(file, file["path"]).write_text(file["content"])

    def step_await(self, condition: Json) -> None:
        until(condition, lambda: holds(self, condition), seconds(condition.get("within", "10m")))

    def step_expect(self, condition: Json) -> None:
        if not holds(self, condition):
            raise AssertionError(f"does not hold: {condition}")

    def step_inspect(self, label: str) -> None:
        self.inspect(label)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this module mounts over system directories; run it only through probe/probe")
    scenario, output = map(Path, sys.argv[1:])
    replay = Replay(load(scenario))
    os.chdir(output)  # It may lie under a directory that `isolate` covers.
    cluster.isolate()
    # A trace made while a stand-in was dead would show the probe's failure as Kubernetes' behaviour.
    errors: list[str] = []
    threading.excepthook = lambda failure: errors.append(f"a stand-in failed: {failure.exc_value!r}")
    try:
        replay.run()
    except (Exception, KeyboardInterrupt) as error:
        errors.append(f"{replay.place}: {error!r}")
        (LAB / "probe.log").write_text(traceback.format_exc())
    replay.record("end", passed=not errors, **({"error": errors[0]} if errors else {}))
    Path("trace.jsonl").write_text(replay.trace.json_lines())
    for log in LAB.glob("*.log"):
        shutil.copy(log, log.name)
    replay.tear_down()
    os._exit(0)  # Ending process 1 ends the whole cluster.


if __name__ == "__main__":
    main()
