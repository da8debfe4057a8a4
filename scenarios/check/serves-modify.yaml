description: ControllerModifyVolume is called with an empty request. Any answer but Unimplemented passes.
check:
  rule: A driver with MODIFY_VOLUME must implement ControllerModifyVolume.
  harm: A claim's attributes class can never be changed.
steps:
  - callDriver: {call: ControllerModifyVolume}
