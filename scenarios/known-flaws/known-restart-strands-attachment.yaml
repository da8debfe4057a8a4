description: An attach that no attacher serves begins before the CSIDriver object says that none is needed. After a restart, no controller undoes it.
upstream: https://github.com/kubernetes/kubernetes/issues/141151
violates: [no-leaked-volumes]
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - deleteCSIDriver
  - createPod: {name: web, volumes: [data]}
  - sleep: 3s
  - createCSIDriver
  - restartController
  - deletePod: web
