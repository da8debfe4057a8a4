description: After a restart, pods that cannot have a volume use up the attempts of the one pod that can.
violates: [converges]
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteOncePod}}
steps:
  - createPod: {name: holder, volumes: [data]}
  - await: {pod: holder, is: Running}
  - stopKubelet
  - createPod: {name: rival-1, volumes: [data]}
  - createPod: {name: rival-2, volumes: [data]}
  - createPod: {name: rival-3, volumes: [data]}
  - createPod: {name: rival-4, volumes: [data]}
  - createPod: {name: rival-5, volumes: [data]}
  - createPod: {name: rival-6, volumes: [data]}
  - createPod: {name: rival-7, volumes: [data]}
  - createPod: {name: rival-8, volumes: [data]}
  - createPod: {name: rival-9, volumes: [data]}
  - createPod: {name: rival-10, volumes: [data]}
  - createPod: {name: rival-11, volumes: [data]}
  - createPod: {name: rival-12, volumes: [data]}
  - createPod: {name: rival-13, volumes: [data]}
  - createPod: {name: rival-14, volumes: [data]}
  - createPod: {name: rival-15, volumes: [data]}
  - createPod: {name: rival-16, volumes: [data]}
  - createPod: {name: rival-17, volumes: [data]}
  - createPod: {name: rival-18, volumes: [data]}
  - createPod: {name: rival-19, volumes: [data]}
  - createPod: {name: rival-20, volumes: [data]}
  - createPod: {name: rival-21, volumes: [data]}
  - createPod: {name: rival-22, volumes: [data]}
  - createPod: {name: rival-23, volumes: [data]}
  - createPod: {name: rival-24, volumes: [data]}
  - createPod: {name: rival-25, volumes: [data]}
  - createPod: {name: rival-26, volumes: [data]}
  - createPod: {name: rival-27, volumes: [data]}
  - createPod: {name: rival-28, volumes: [data]}
  - createPod: {name: rival-29, volumes: [data]}
  - createPod: {name: rival-30, volumes: [data]}
  - createPod: {name: rival-31, volumes: [data]}
  - createPod: {name: rival-32, volumes: [data]}
  - createPod: {name: rival-33, volumes: [data]}
  - createPod: {name: rival-34, volumes: [data]}
  - createPod: {name: rival-35, volumes: [data]}
  - createPod: {name: rival-36, volumes: [data]}
  - createPod: {name: rival-37, volumes: [data]}
  - createPod: {name: rival-38, volumes: [data]}
  - createPod: {name: rival-39, volumes: [data]}
  - createPod: {name: rival-40, volumes: [data]}
  - startKubelet
