"""The part of the scenario format that the probe can play. Anything else is refused before a cluster starts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from . import Json, ProbeError


@dataclass
class Text:
    """A string that matches a pattern."""

    pattern: str
    meaning: str


@dataclass
class MapOf:
    """A mapping from keys of the user's choice."""

    keys: Any
    values: Any


def one_of(words: str) -> Text:
    return Text("|".join(words.split()), "one of " + ", ".join(words.split()))


def seconds(text: str) -> float:
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))


def size_in_bytes(text: str) -> int:
    return int(text[:-2]) << {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40}[text[-2:]]


# A shape is a type, None, a Text, a MapOf, [the shape of each item], a tuple of alternatives, or a dict of the known
# keys, in which "!" marks those that are required.
NAME = Text(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a name of lower-case letters, digits, `-` and `.`")
PATH = Text(r"(?!/|(.*/)?\.\.(/|$)).*", "a relative path without `..`")
SPAN = Text(r"(\d+(\.\d+)?(ms|s|m|h))+", "a duration such as 10s")
SIZE = Text(r"[1-9]\d*[KMGT]i", "a size such as 2Gi")
NODE = (None, NAME)
STRINGS = MapOf(str, str)
ERRORS = (
    "Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied ResourceExhausted "
    "FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss Unauthenticated"
)
CALL = one_of(
    "GetInfo NotifyRegistrationStatus NodeGetInfo NodeGetCapabilities NodeStageVolume NodeUnstageVolume "
    "NodePublishVolume NodeUnpublishVolume NodeExpandVolume NodeGetVolumeStats ControllerPublishVolume "
    "ControllerUnpublishVolume ControllerExpandVolume"
)
SIDECAR = one_of("attacher resizer")
COUNT = {"atLeast": int, "exactly": int}
# The first of these keys that a condition has says which kind it is.
CONDITIONS: dict[str, Json] = {
    "call": {"call": CALL, "volume": NAME, "node": NAME, "code": one_of("OK " + ERRORS), **COUNT},
    "event": {"event": str, "pod": NAME, "claim": NAME, "contains": str, **COUNT},
    "held": {"held": str},
    "registered": {"registered": NAME},
    "file": {"file": PATH, "pod!": NAME, "volume!": NAME, "content": str, "group": int},
    "size": {"claim!": NAME, "size": SIZE},
    "resize": {"claim!": NAME, "resize": str},
    "pod": {"pod": NAME, "is!": one_of("Pending Running Succeeded Failed Gone")},
    "node": {"node": NAME, "is!": one_of("Ready NotReady")},
}
TAMPERINGS = ("write", "remove", "unmount", "addReference", "dropReference")
STEPS: Json = {
    "createPod": {
        "name!": NAME,
        "node": NAME,
        "fsGroup": int,
        "fsGroupChangePolicy": one_of("Always OnRootMismatch"),
        "restartPolicy": one_of("Always OnFailure Never"),
        "volumes": [(NAME, {"name!": NAME, "readOnly": bool, "subPath": str, "inline": STRINGS})],
    },
    "deletePod": (NAME, {"name!": NAME, "force": bool}),
    "exitContainer": (NAME, {"name!": NAME, "code": int}),
    "writeFile": {"pod!": NAME, "volume!": NAME, "path!": PATH, "content!": str},
    "createSecret": {"name!": NAME, "data!": STRINGS},
    "deleteSecret": NAME,
    "expandClaim": {"name!": NAME, "size!": SIZE},
    **dict.fromkeys(("stopKubelet", "startKubelet", "restartKubelet", "stopDriver", "startDriver"), NODE),
    **dict.fromkeys(("registerDriver", "unregisterDriver", "powerOff", "markOutOfService", "markInService"), NODE),
    **dict.fromkeys(("stopController", "startController", "restartController", "clearFaults")),
    **dict.fromkeys(("stopSidecar", "startSidecar", "restartSidecar"), SIDECAR),
    "fault": {
        "call!": CALL,
        "volume": NAME,
        "node": NAME,
        "skip": int,
        "times": (int, one_of("always")),
        "when": one_of("before after"),
        "delay": SPAN,
        "hold": str,
        "error": one_of(ERRORS),
        "message": str,
    },
    "release": str,
    "tamper": {"volume!": NAME, "pod": NAME, "node": NAME, "content": str, **dict.fromkeys(TAMPERINGS, PATH)},
    "sleep": SPAN,
    "await": dict,
    "expect": dict,
    "inspect": str,
}
DRIVER = {
    "name": NAME,
    **dict.fromkeys(("attachRequired", "stage", "registered", "podInfoOnMount", "requiresRepublish"), bool),
    **dict.fromkeys(("mountGroup", "singleNodeMultiWriter", "stats", "registrarRestarts"), bool),
    "fsGroupPolicy": one_of("None File ReadWriteOnceWithFSType"),
    "volumeLifecycleModes": [one_of("Persistent Ephemeral")],
    "tokenRequests": [{"audience!": str, "expirationSeconds": int}],
    "expansion": one_of("Both Controller Node None"),
}
VOLUME_SECRETS = ("nodeStageSecret", "nodePublishSecret", "nodeExpandSecret")
VOLUME = {
    "accessMode": one_of("ReadWriteOnce ReadWriteOncePod ReadOnlyMany ReadWriteMany"),
    "volumeMode": one_of("Filesystem Block"),
    "fsType": str,
    "mountOptions": [str],
    "parameters": STRINGS,
    "size": SIZE,
    "local": one_of("Directory Device"),
    **dict.fromkeys(VOLUME_SECRETS, NAME),
}
FILE = {
    "description": str,
    "unused": [int],
    "driver": DRIVER,
    "nodes": [NAME],
    "secrets": MapOf(NAME, STRINGS),
    "volumes": MapOf(NAME, (None, VOLUME)),
    "steps!": list,
}
KINDS = {type(None): "nothing", bool: "true or false", int: "a number", str: "text", list: "a list", dict: "a mapping"}


def _type_of(shape: Any) -> type:
    return shape if isinstance(shape, type) else {Text: str, MapOf: dict}.get(type(shape), type(shape))


def _check(value: Any, shape: Any, place: str) -> None:
    """Its errors never quote a value, which could be a secret's."""
    alternatives = shape if isinstance(shape, tuple) else (shape,)
    fitting = [each for each in alternatives if _type_of(each) is type(value)]
    if not fitting or (isinstance(fitting[0], Text) and not re.fullmatch(fitting[0].pattern, value)):
        wanted = (each.meaning if isinstance(each, Text) else KINDS[_type_of(each)] for each in alternatives)
        raise ProbeError(f"{place}: expected {' or '.join(wanted)}")
    shape = fitting[0]
    if isinstance(shape, list):
        for index, item in enumerate(value, 1):
            _check(item, shape[0], f"{place}: item {index}")
    elif isinstance(shape, MapOf):
        for key, item in value.items():
            _check(key, shape.keys, f"{place}: the key `{key}`")
            _check(item, shape.values, f"{place}: {key}")
    elif isinstance(shape, dict):
        known = {key.rstrip("!"): inner for key, inner in shape.items()}
        for key, item in value.items():
            if key not in known:
                raise ProbeError(f"{place}: the probe does not know `{key}`; it knows {', '.join(known)}")
            _check(item, known[key], f"{place}: {key}")
        for key in shape:
            if key.endswith("!") and key[:-1] not in value:
                raise ProbeError(f"{place}: `{key[:-1]}` is missing")


def split(step: Json | str) -> tuple[str, Any]:
    """A step's key and its argument."""
    return (step, None) if isinstance(step, str) else next(iter(step.items()))


def kind_of(condition: Json) -> str | None:
    return next((key for key in CONDITIONS if key in condition), None)


def _check_step(step: Any, place: str) -> None:
    if not isinstance(step, str) and not (isinstance(step, dict) and len(step) == 1):
        raise ProbeError(f"{place}: a step is a word, or a mapping with one key")
    key, argument = split(step)
    _check({key: argument}, STEPS, place)
    if key in ("await", "expect"):
        if not (kind := kind_of(argument)):
            raise ProbeError(f"{place}: the probe knows only conditions with one of {', '.join(CONDITIONS)}")
        _check(argument, CONDITIONS[kind] | ({"within": SPAN} if key == "await" else {}), f"{place}: {key}")
    elif key == "tamper" and sum(action in argument for action in TAMPERINGS) != 1:
        raise ProbeError(f"{place}: tamper needs exactly one of {', '.join(TAMPERINGS)}")
    elif key == "fault" and argument["call"] == "ControllerExpandVolume" and "error" in argument:
        raise ProbeError(f"{place}: the probe's resizer is a stand-in, and has no rules for a failed call")


def parse(text: str, name: str) -> Json:
    try:
        scenario: Json = yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ProbeError(f"{name}{f':{mark.line + 1}' if mark else ''}: this is not valid YAML") from None
    _check(scenario, FILE, name)
    if scenario.get("nodes") == []:
        raise ProbeError(f"{name}: nodes: expected at least one")
    for index, step in enumerate(scenario["steps"], 1):
        _check_step(step, f"{name}: step {index}")
    return scenario


def load(path: Path) -> Json:
    try:
        return parse(path.read_text(), str(path))
    except (OSError, UnicodeDecodeError) as error:
        raise ProbeError(f"cannot read {path}: {error}") from None
