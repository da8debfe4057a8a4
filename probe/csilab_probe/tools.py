"""The programs that the probe needs: the machine's, Kubernetes' and the comparison."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from . import PROJECT, ProbeError

DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "runc": "runc",
    "busybox": "busybox-static",
    "etcd": "etcd-server",
    "ip": "iproute2",
    "openssl": "openssl",
    "mkfs.ext4": "e2fsprogs",
}


def check_machine() -> None:
    if os.geteuid() != 0:
        raise ProbeError("the probe needs root, for containers and loop devices")
    if missing := [package for program, package in DEBIAN_PACKAGES.items() if not shutil.which(program)]:
        raise ProbeError(f"some programs are missing; on Debian: apt-get install {' '.join(missing)}")


def kubernetes(version: str) -> Path:
    """The directory of its programs: `version` itself if that is one, or else conda-forge's build, fetched once."""
    if Path(version, "kubelet").is_file():
        return Path(version).resolve()
    prefix = Path(os.environ["PROBE_CACHE"], f"kubernetes-{version}")
    if not (prefix / "bin/kubelet").exists():
        if not shutil.which("micromamba"):
            raise ProbeError("install micromamba, or give --kubernetes a directory that holds Kubernetes' programs")
        packages = [f"kubernetes-{part}=={version}" for part in ("node", "server")]
        if subprocess.run(["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", *packages]).returncode:
            raise ProbeError(f"cannot fetch Kubernetes {version} from conda-forge")
    return prefix / "bin"


def build_comparison() -> Path:
    if not shutil.which("cargo"):
        raise ProbeError("cargo is not on the PATH; build the example `compare`, and name it with --compare")
    command = [
        "cargo",
        "build",
        "--quiet",
        "--workspace",
        "--example=compare",
        "--message-format=json-render-diagnostics",
    ]
    build = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True)
    if build.returncode:
        raise ProbeError("cannot build the example `compare`")
    return next(Path(path) for line in build.stdout.splitlines() if (path := json.loads(line).get("executable")))
