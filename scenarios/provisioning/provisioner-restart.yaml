description: A restarted provisioner repeats the call that was under way, under the same name.
steps:
  - fault: {call: CreateVolume, when: after, hold: made}
  - createClaim: data
  - await: {held: made}
  - restartSidecar: provisioner
  - await: {claim: data, is: Bound}
  - expect: {call: CreateVolume, exactly: 2}
