command: csilab serve --endpoint {endpoint} --node-id {node} --state-dir state --mounts kernel
controllerEndpoint: unix:///proc/self/cwd/controller.sock
volumes: [{handle: disk-1, attributes: {rack: seven}}]
