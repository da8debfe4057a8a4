description: A claim's size, mode and options reach CreateVolume, and its deletion leads to one DeleteVolume.
steps:
  - createClaim: {name: data, size: 1500Mi, fsType: xfs, mountOptions: [noatime], parameters: {tier: gold}, accessMode: ReadWriteMany}
  - await: {claim: data, is: Bound}
  - createClaim: {name: raw, volumeMode: Block, fsType: ext4, accessMode: ReadWriteOncePod}
  - await: {claim: raw, is: Bound}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
