description: A restarted controller keeps what is attached and wanted, and detaches what was let go meanwhile.
volumes: {data: {}, logs: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - createPod: {name: other, volumes: [logs]}
  - await: {pod: other, is: Running}
  - stopController
  - deletePod: other
  - await: {pod: other, is: Gone}
  - sleep: 15s
  - inspect: stopped
  - startController
  - await: {call: ControllerUnpublishVolume, volume: logs, code: OK}
  - sleep: 3s
  - inspect: started
