description: Readiness is polled by repeating CreateSnapshot, and a restore waits for it.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - fault: {call: CreateSnapshot, rewrite: {snapshot: {ready_to_use: false}}, times: 3}
  - createSnapshot: {name: backup, volume: data}
  - await: {event: SnapshotCreated, snapshot: backup}
  - createClaim: {name: restored, fromSnapshot: backup}
  - await: {event: ProvisioningFailed, claim: restored, contains: "is not Ready"}
  - createPod: {name: reader, volumes: [restored]}
  - await: {pod: reader, is: Running}
  - expect: {file: note, pod: reader, volume: restored, content: first}
  - expect: {call: CreateSnapshot, exactly: 4}
