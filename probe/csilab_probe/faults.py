"""Fault rules, through which every call to the driver passes."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from . import Json
from .scenario import seconds
from .trace import Trace, masked_request


class Refused(Exception):
    """A gRPC error: (code name, message)."""


class Exited(Exception):
    """The server ends without replying."""


class Faults:
    """Records every call and applies the first fault rule that matches it."""

    def __init__(self, trace: Trace) -> None:
        self.record = trace.record
        self.rules: list[Json] = []
        self.held: set[str] = set()
        self.gates: dict[str, threading.Event] = defaultdict(threading.Event)
        self.lock, self.ids = threading.Lock(), itertools.count(1)

    def _rule_for(self, node: str, method: str, request: Json) -> Json:
        with self.lock:
            for rule in self.rules:
                if rule["call"] != method or rule.get("node", node) != node or rule.get("times") == 0:
                    continue
                if "volume" in rule and request.get("volume_id") != f"vol-{rule['volume']}":
                    continue
                if rule.get("skip", 0) > 0:
                    rule["skip"] -= 1
                    continue
                if rule.get("times") != "always":
                    rule["times"] = rule.get("times", 1) - 1
                return rule
        return {}

    def _apply(self, rule: Json) -> None:
        time.sleep(seconds(rule.get("delay", "0s")))
        if "hold" in rule:
            gate = self.gates[rule["hold"]]
            self.held.add(rule["hold"])
            gate.wait()
        if "error" in rule:
            raise Refused(rule["error"], rule.get("message", "injected fault"))

    def call(self, node: str, method: str, request: Json, work: Callable[[Json], Json | None]) -> Json:
        call_id, rule = next(self.ids), self._rule_for(node, method, request)
        self.record("call", id=call_id, node=node, method=method, request=masked_request(request))
        after = rule.get("when") == "after"
        try:
            self._apply({} if after else rule)
            response = work(request) or {}
            self._apply(rule if after else {})
        except Refused as refusal:
            self.record("reply", id=call_id, code=refusal.args[0], message=refusal.args[1])
            raise
        self.record("reply", id=call_id, code="OK")
        return response
