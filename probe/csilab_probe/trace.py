"""The trace, and what must be kept out of it."""

import json
import time

from . import Json

MASK = "***"
TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"


def masked_request(request: Json) -> Json:
    shown = dict(request)
    if "secrets" in shown:
        shown["secrets"] = dict.fromkeys(sorted(shown["secrets"]), MASK)
    if TOKENS in shown.get("volume_context", {}):
        tokens = json.loads(shown["volume_context"][TOKENS])
        masked = {audience: token | {"token": MASK} for audience, token in tokens.items()}
        shown["volume_context"] = shown["volume_context"] | {TOKENS: json.dumps(masked, separators=(",", ":"))}
    return shown


def masked_step(step: Json | str) -> Json | str:
    if isinstance(step, dict) and (secret := step.get("createSecret")):
        return {"createSecret": secret | {"data": dict.fromkeys(secret["data"], MASK)}}
    return step


class Trace:
    """Records from any thread."""

    def __init__(self) -> None:
        self.records: list[Json] = []
        self.start = float("inf")
        """When step 1 began."""

    def record(self, kind: str, **fields: object) -> None:
        self.records.append({"t": round(max(time.monotonic() - self.start, 0), 3), "type": kind, **fields})

    def of_type(self, kind: str) -> list[Json]:
        return [record for record in list(self.records) if record["type"] == kind]

    def json_lines(self) -> str:
        return "".join(json.dumps(record) + "\n" for record in list(self.records))
