description: The registrar exits after a failed registration, and its next life registers the driver.
driver: {registered: false, registrarRestarts: true}
steps:
  - fault: {call: NodeGetInfo, error: Internal}
  - registerDriver
  - await: {registered: node-1}
