description: A generated workload, paced so that nothing races, with failing calls, a driver kill, a lost secret.
driver: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {}}
steps:
  - sleep: 15s
  - deleteSecret: creds
  - stopDriver
  - startDriver
  - fault: {call: NodeStageVolume, error: DeadlineExceeded}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - createSecret: {name: creds, data: {token: hunter2}}
  - sleep: 12s
  - inspect: end
