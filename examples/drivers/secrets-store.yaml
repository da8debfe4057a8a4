# https://github.com/openshift/secrets-store-csi-driver (OpenShift's fork), v1.6.0,
# at 6869e3bfb33b061d2697a9f94a0e7d6cbbc938cc. In its checkout:
#
#   csilab check --driver examples/drivers/secrets-store.yaml --manifests deploy
#
# The provider is the one of the driver's own tests, built from test/e2eprovider.
command: secrets-store-csi
network: none
objects: [secrets-store/class.yaml]
inline:
  readOnly: true
  attributes: {secretProviderClass: test-secrets}
  files: [foo, fookey]
companions:
  provider:
    command: e2e-provider --endpoint unix://{state}/run/secrets-store-csi-providers/e2e-provider.sock
    socket: "{state}/run/secrets-store-csi-providers/e2e-provider.sock"
