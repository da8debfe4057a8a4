"""The conditions of `await` and `expect`."""

from . import Json
from .cluster import CORE, api
from .scenario import kind_of, size_in_bytes
from .trace import Trace
from .world import World


def holds(world: World, condition: Json) -> bool:
    match kind_of(condition):
        case "call":
            return _admits(condition, _count_calls(world.trace, condition))
        case "event":
            return _admits(condition, _count_events(world.trace, condition))
        case "held":
            return condition["held"] in world.faults.held
        case "registered":
            return world.drivers[condition["registered"]].registered
        case "file":
            path = world.seen_by_pod(condition, condition["file"])
            return (
                path.exists()
                and ("content" not in condition or path.read_text() == condition["content"])
                and ("group" not in condition or path.stat().st_gid == condition["group"])
            )
        case "size":
            return size_in_bytes(world.claim(condition["claim"])["capacity"]) == size_in_bytes(condition["size"])
        case "resize":
            return bool(world.claim(condition["claim"]).get("resize") == condition["resize"])
        case "node":
            return bool(world.nodes[condition["node"]].is_ready() == (condition["is"] == "Ready"))
        case _:
            pod = api("GET", f"{CORE}/pods/{condition['pod']}")
            return bool((pod["status"]["phase"] if pod else "Gone") == condition["is"])


def _admits(condition: Json, count: int) -> bool:
    return bool(count == condition["exactly"] if "exactly" in condition else count >= condition.get("atLeast", 1))


def _count_calls(trace: Trace, condition: Json) -> int:
    codes = {reply["id"]: reply["code"] for reply in trace.of_type("reply")}
    return sum(
        call["method"] == condition["call"]
        and call["node"] == condition.get("node", call["node"])
        and ("volume" not in condition or call["request"].get("volume_id") == f"vol-{condition['volume']}")
        and ("code" not in condition or codes.get(call["id"]) == condition["code"])
        for call in trace.of_type("call")
    )


def _count_events(trace: Trace, condition: Json) -> int:
    kind, subject = ("claimEvent", "claim") if "claim" in condition else ("event", "pod")
    return sum(
        event["reason"] == condition["event"]
        and event[subject] == condition.get(subject, event[subject])
        and condition.get("contains", "") in event["message"]
        for event in trace.of_type(kind)
    )
