description: A claim is given an attributes class.
upstream: https://github.com/kubernetes/kubernetes/pull/131549
driver: {attachRequired: false}
attributesClasses: {gold: {tier: gold}}
volumes: {data: {}}
steps:
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {claim: data, attributesClass: gold}
