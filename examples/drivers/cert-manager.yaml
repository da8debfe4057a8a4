# https://github.com/cert-manager/csi-driver, v0.16.0 and 28 later commits,
# at 4b98b475d30b28fd3ec272d65382044a417821db. In its checkout:
#
#   helm template cert-manager-csi-driver deploy/charts/csi-driver -n cert-manager |
#     csilab check --driver examples/drivers/cert-manager.yaml --manifests -
#
# The program is built from ./cmd, with `-ldflags "-X github.com/cert-manager/csi-driver/internal/version.AppVersion=v0"`:
# without a version it refuses GetPluginInfo. A small signer stands in for cert-manager; it needs OpenSSL 3.
command: cert-manager-csi-driver
network: none
objects: [cert-manager/crd.yaml]
inline:
  readOnly: true
  files: [tls.crt, tls.key, ca.crt]
  attributes:
    csi.cert-manager.io/issuer-name: test-ca
    csi.cert-manager.io/dns-names: ${POD_NAME}.${POD_NAMESPACE}.svc
companions:
  signer: {command: "python3 cert-manager/signer.py {shared}", shared: true}
