# https://github.com/spiffe/spiffe-csi, v0.2.12, at dc1271ed1ce5540ba70f0deb0c8af1b4f49ff86d. In its checkout:
#
#   csilab check --driver examples/drivers/spiffe.yaml --manifests example/config
#
# The driver only mounts the directory of the SPIRE agent's socket, so any socket stands in for the agent.
command: spiffe-csi-driver
network: none
inline: {readOnly: true, files: [spire-agent.sock]}
companions:
  agent:
    command: >-
      python3 -c 'import socketserver as s, sys; s.UnixStreamServer(sys.argv[1], s.BaseRequestHandler).serve_forever()'
      {state}/run/spire/agent-sockets/spire-agent.sock
    socket: "{state}/run/spire/agent-sockets/spire-agent.sock"
