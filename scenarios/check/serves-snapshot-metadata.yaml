description: The calls for changed blocks get empty requests. Any answer but Unimplemented passes.
check:
  rule: SNAPSHOT_METADATA_SERVICE promises GetMetadataAllocated and GetMetadataDelta.
  harm: A backup that asks for changed blocks fails.
steps:
  - callDriver: {call: GetMetadataAllocated}
  - callDriver: {call: GetMetadataDelta}
