description: A volume that holds data is mounted again, and blkid fails on its disk for a reason other than finding nothing.
check:
  rule: >-
    A volume's data lasts until DeleteVolume. Only status 2 of blkid means that it found nothing, so after any other
    failure the driver must not format the disk.
  harm: One failed look at a disk erases everything on it.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - helperFault: {program: blkid, exit: 4}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
