description: An attach begins before the CSIDriver object says that none is needed. After a restart, no controller undoes it.
upstream: https://github.com/kubernetes/kubernetes/issues/141151
violates: [no-leaked-volumes]
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - deleteCSIDriver
  - createPod: {name: web, volumes: [data]}
  - await: {event: SuccessfulAttachVolume, pod: web}
  - createCSIDriver
  - restartController
  - deletePod: web
