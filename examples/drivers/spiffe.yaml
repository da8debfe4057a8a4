# https://github.com/spiffe/spiffe-csi, v0.2.12, at dc1271ed1ce5540ba70f0deb0c8af1b4f49ff86d. In its checkout:
#
#   csilab check --driver CSILAB/examples/drivers/spiffe.yaml --manifests example/config
#
# The driver only mounts the directory of the SPIRE agent's socket, so no agent has to run.
command: spiffe-csi-driver
network: none
