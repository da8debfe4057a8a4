description: Each container has its own subPath binds and its own read-only mounts, and a volume that none mounts is left alone.
driver: {attachRequired: false}
volumes: {data: {}, unused: {}}
steps:
  - createPod:
      name: web
      volumes: [data, unused]
      containers:
        - {name: app, mounts: [{name: data, subPath: logs}]}
        - {name: shipper, mounts: [{name: data, readOnly: true}, {name: data, subPath: logs, readOnly: true}]}
  - await: {pod: web, is: Ready}
  - inspect: running
  - restartContainer: {name: web, container: shipper}
  - await: {event: Started, pod: web, atLeast: 3}
  - inspect: restarted
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 3s
  - inspect: released
  - expect: {call: NodeStageVolume, volume: unused, exactly: 0}
