description: The kubelet uses a driver's error as a format string, so a percent sign garbles the event.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, message: "disk 100% full, 5%% left, %-3d or %"}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
