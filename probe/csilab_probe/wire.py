"""Protobuf message classes, built at run time from the project's table of the wire format."""

import csv
from typing import Any

from google.protobuf import descriptor_pb2 as pb
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2, wrappers_pb2

from . import PROJECT

Field = pb.FieldDescriptorProto
PACKAGES = ("csi.v1", "pluginregistration")


def _set_type(field: Field, name: str) -> None:
    if "." in name:
        field.type_name = "." + name
    else:
        field.type = Field.Type.Value("TYPE_" + name.upper())


def _add_field(message: pb.DescriptorProto, row: dict[str, str]) -> None:
    field = message.field.add(name=row["name"], number=int(row["number"]))
    field.label = Field.LABEL_REPEATED if "repeated" in row["notes"] else Field.LABEL_OPTIONAL
    if row["type"].startswith("map<"):
        entry = message.nested_type.add(name=row["name"].title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        for number, (name, kind) in enumerate(zip(("key", "value"), row["type"][4:-1].split(","), strict=True), 1):
            _set_type(entry.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL), kind)
        field.label, field.type_name = Field.LABEL_REPEATED, f".{row['owner']}.{entry.name}"
    else:
        _set_type(field, row["type"])


def _load() -> dict[str, tuple[Any, ...]]:
    pool = descriptor_pool.DescriptorPool()
    imports = (timestamp_pb2.DESCRIPTOR, wrappers_pb2.DESCRIPTOR)
    for known in imports:
        pool.AddSerializedFile(known.serialized_pb)
    files = {
        package: pb.FileDescriptorProto(
            name=package, package=package, syntax="proto3", dependency=[i.name for i in imports]
        )
        for package in PACKAGES
    }
    declared: dict[str, Any] = {}
    rpcs = []
    with open(PROJECT / "proto/tests/wire.tsv") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            parent, _, name = row["owner"].rpartition(".")
            if row["kind"] == "message":
                siblings = files[parent].message_type if parent in files else declared[parent].nested_type
                declared[row["owner"]] = siblings.add(name=name)
            elif row["kind"] == "enum":
                if row["owner"] not in declared:
                    declared[row["owner"]] = (files.get(parent) or declared[parent]).enum_type.add(name=name)
                declared[row["owner"]].value.add(name=row["name"], number=int(row["number"]))
            elif row["kind"] == "field":
                _add_field(declared[row["owner"]], row)
            else:
                rpcs.append(row)
    for file in files.values():
        pool.Add(file)
    return {
        f"/{row['owner']}/{row['name']}": tuple(
            message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in row["type"].split("->")
        )
        for row in rpcs
    }


METHODS = _load()
"""gRPC path -> (request class, response class)."""
