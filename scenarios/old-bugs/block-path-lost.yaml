description: After a power cut a pod with a raw block volume is deleted before the driver is back. It goes once the driver is.
upstream: https://github.com/kubernetes/kubernetes/issues/119608
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - startKubelet
  # Under the switch this failure wipes the volume's path from the kubelet's memory.
  - await: {event: FailedMapVolume, pod: web, contains: not found in the list of registered CSI drivers}
  - sleep: 3s
  - deletePod: web
  # A kubelet of that time notices a deletion only when its wait for the volume runs out.
  - sleep: 2m20s
  - startDriver
  - registerDriver
  - sleep: 20s
  - expect: {logged: mapPath is empty, exactly: 0}
