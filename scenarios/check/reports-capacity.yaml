description: The controller is asked how much room there is for more volumes like one that it has made.
check:
  rule: A driver with GET_CAPACITY must implement GetCapacity.
  harm: With capacity tracking, no pod that needs a new volume is scheduled.
  persistent: true
volumes: {data: {}}
steps:
  - callDriver: {call: GetCapacity, volume: data}
