description: A subPath that does not exist cannot be made on a read-only volume, so the container never starts.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, readOnly: true, subPath: logs}]}
  - sleep: 8s
  - expect: {pod: web, is: Pending}
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
