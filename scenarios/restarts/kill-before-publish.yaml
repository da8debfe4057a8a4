description: A kubelet dies after writing vol_data.json and before publishing. The next one unpublishes what never was.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - pause: {at: before-publish, hold: written}
  - createPod: {name: web, volumes: [data]}
  - await: {held: written}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - await: {calls: [NodeStageVolume, NodeUnpublishVolume, NodeUnstageVolume]}
  - expect: {call: NodePublishVolume, exactly: 0}
