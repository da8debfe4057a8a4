# https://github.com/openebs/rawfile-localpv, 0.7.0 and 7 later commits,
# at 12c375e2a5db808a1d7eb03e6435823c09c0605e. In its checkout, as root, since its volumes are loop devices:
#
#   helm template rawfile-csi deploy/charts/rawfile-csi -n kube-system |
#     PYTHONPATH=$PWD csilab check --driver examples/drivers/rawfile.yaml --manifests -
#
# `rawfile.py` on the PATH must be a script that changes to the checkout and runs the real one there, with its
# requirements, as the image does. PYTHONPATH gives the same code to the driver's task pods.
command: rawfile.py csi-driver # The image's CMD, which only the controller's container replaces.
controllerCommand: rawfile.py
manifests: [rawfile/class.yaml]
network: none
env: {IMAGE_TAG: 0.7.0} # The image sets it.
companions:
  kubelet:
    command: python3 rawfile/tasks.py {node} {state}
    env: {PYTHONDONTWRITEBYTECODE: "1"}
