# yaml-language-server: $schema=.csilab/driver.schema.json
version: 1
# This starts csilab's own mock. Put your driver's command in its place.
# {endpoint} becomes its socket's address, {node} the node's name, and {state} a directory that outlives restarts.
command: "csilab serve --endpoint {endpoint} --node-id {node} --state-dir {state} --mounts kernel"

# What no capability reveals. The scenarios that need these are skipped without them.
# block: true
# multiNode: true
# inline: {}

# The storage class, and the secrets that your driver wants.
# parameters: {type: ssd}
# secrets: {nodeStage: {password: test-only}}
