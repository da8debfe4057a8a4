description: A snapshot is taken with its class's parameters and secret, restored and deleted.
secrets: {creds: {key: not-the-real-secret}}
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data, secret: creds, parameters: {tier: cold}}
  - await: {snapshot: backup, is: Ready}
  - createClaim: {name: copy, fromSnapshot: backup}
  - await: {claim: copy, is: Bound}
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
