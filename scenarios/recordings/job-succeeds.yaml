description: The volumes of a pod that has succeeded are unmounted and detached while its object stays.
volumes: {data: {}}
steps:
  - createPod: {name: job, restartPolicy: OnFailure, volumes: [data]}
  - await: {pod: job, is: Running}
  - sleep: 3s
  - exitContainer: job
  - await: {pod: job, is: Succeeded}
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: finished
  - restartKubelet
  - sleep: 15s
  - inspect: restarted
  - deletePod: job
  - await: {pod: job, is: Gone}
  - sleep: 5s
  - inspect: released
