description: Two volumes are one directory of a file server. Each staging mount is a reference to the other, so neither is ever unstaged.
upstream: https://github.com/kubernetes/kubernetes/issues/105323
violates: [no-leaked-mounts, no-leftover-files]
driver: {attachRequired: false}
volumes:
  first: {handle: export-1, share: export}
  second: {handle: export-2, share: export}
steps:
  - createPod: {name: web, volumes: [first, second]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {logged: is still mounted by other references, volume: first}
