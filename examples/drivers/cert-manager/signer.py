"""Stands in for cert-manager with a CA issuer: approves and signs every CertificateRequest.

Usage: signer.py DIRECTORY, where it keeps the CA. It reads the kubeconfig that csilab writes, which is JSON.
"""

import base64
import json
import os
import secrets
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

GROUP = "/apis/cert-manager.io/v1"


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


def openssl(words: str, given: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *words.split()], input=given, stdout=subprocess.PIPE, check=True).stdout


def issue(request: dict[str, Any]) -> None:
    certificate = openssl(
        f"x509 -req -CA ca.crt -CAkey ca.key -set_serial {secrets.randbits(127)} -days 90 -copy_extensions copy",
        base64.b64decode(request["spec"]["request"]),
    )
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    status = {
        "certificate": base64.b64encode(certificate).decode(),
        "ca": base64.b64encode(Path("ca.crt").read_bytes()).decode(),
        "conditions": [
            {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now}
            for kind, reason in [("Approved", "cert-manager.io"), ("Ready", "Issued")]
        ],
    }
    path = "{}/namespaces/{namespace}/certificaterequests/{name}/status".format(GROUP, **request["metadata"])
    try:
        list(call("PATCH", path, {"status": status}))
    except urllib.error.HTTPError as error:
        if error.code != 404:  # The driver deletes a request that it no longer wants.
            raise


def main() -> None:
    os.chdir(sys.argv[1])
    openssl("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test-ca -keyout ca.key -out ca.crt")
    while True:
        # A watch begins with the objects that exist.
        for event in call("GET", f"{GROUP}/certificaterequests?watch=true"):
            if event["type"] == "ADDED" and not event["object"].get("status"):
                issue(event["object"])


if __name__ == "__main__":
    main()
