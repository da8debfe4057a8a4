description: A container whose subPath bind has gone stale never starts again, though its volume is sound. Its pod can be deleted.
upstream: https://github.com/kubernetes/kubernetes/issues/71584
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - sleep: 2s
  - tamper: {volume: data, pod: web, subPaths: true, stale: main/0}
  - restartContainer: web
  - await: {event: Failed, pod: web, contains: failed to prepare subPath}
  - never: {event: Started, pod: web, atLeast: 2, for: 20s}
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone, within: 20s}
  - sleep: 3s
  - inspect: released
