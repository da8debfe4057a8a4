description: A VolumeAttachment is pending, attached, terminating and gone.
volumes: {data: {}}
steps:
  - expect: {attachment: data, node: node-1, is: Gone}
  - fault: {call: ControllerPublishVolume, hold: attach}
  - fault: {call: ControllerUnpublishVolume, hold: detach}
  - createPod: {name: web, volumes: [data]}
  - await: {held: attach}
  - expect: {attachment: data, node: node-1, is: Pending}
  - release: attach
  - await: {attachment: data, node: node-1, is: Attached}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {held: detach}
  - expect: {attachment: data, node: node-1, is: Terminating}
  - release: detach
  - await: {attachment: data, node: node-1, is: Gone, within: 5s}
