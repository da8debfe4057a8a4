description: The power fails just after a pod has synced a file, which is then only in its filesystem's journal.
check:
  rule: >-
    A volume's data lasts until DeleteVolume. After a power cut the driver must mount the filesystem so that its journal
    is replayed, and neither refuse it nor repair it by throwing the journal away.
  harm: After a power cut a database has lost what it had committed, or its volume never mounts again.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - skipUnless: {pod: web, volume: data, filesystem: [ext4, xfs]}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - crashFilesystem: {pod: web, volume: data}
  - reboot
  - await: {pod: web, is: Ready}
  - expect: {file: note, pod: web, volume: data, content: kept}
