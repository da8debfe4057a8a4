description: Two volumes, one of them in use, are listed at once and then one to a page.
check:
  rule: A driver with LIST_VOLUMES must implement ListVolumes. Volumes are provisioned and attached without it.
  harm: The attacher never notices a lost attachment, and no volume's health is reported.
  warning: true
  persistent: true
volumes: {data: {}, other: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - callDriver: {call: ListVolumes}
  - callDriver: {call: ListVolumes, maxEntries: 1}
