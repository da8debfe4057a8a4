# What the suite's pods ask for. The provider has these two objects built in.
apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata: {name: test-secrets, namespace: default}
spec:
  provider: e2e-provider
  parameters:
    objects: |
      array:
        - "{objectName: foo, objectVersion: v1}"
        - "{objectName: fookey, objectVersion: v1}"
