description: The calls for group snapshots get empty requests. Any answer but Unimplemented passes.
check:
  rule: >-
    A driver with GROUP_CONTROLLER_SERVICE must report its group capabilities, and implement the calls that they
    promise.
  harm: A group snapshot cannot be taken, or never becomes ready.
steps:
  - callDriver: {call: GroupControllerGetCapabilities}
  - callDriver: {call: CreateVolumeGroupSnapshot}
  - callDriver: {call: GetVolumeGroupSnapshot}
