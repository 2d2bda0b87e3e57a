# Cluster API from 1.11, which stores v1beta2 and still serves v1beta1. In v1beta2 a reference has
# an apiGroup in place of an apiVersion. The schemas have only the fields that the tests set. There
# is no MachinePool, so that a test can see a missing CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                infrastructureRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                infrastructureRef:
                  type: object
                  properties:
                    apiGroup: {type: string}
                    kind: {type: string}
                    name: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines}
  versions:
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [clusterName, bootstrap, infrastructureRef]
              properties:
                clusterName: {type: string}
                bootstrap:
                  type: object
                  properties:
                    dataSecretName: {type: string}
                infrastructureRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
            status:
              type: object
              properties:
                addresses:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      address: {type: string}
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [clusterName, bootstrap, infrastructureRef]
              properties:
                clusterName: {type: string}
                bootstrap:
                  type: object
                  properties:
                    dataSecretName: {type: string}
                infrastructureRef:
                  type: object
                  properties:
                    apiGroup: {type: string}
                    kind: {type: string}
                    name: {type: string}
            status:
              type: object
              properties:
                addresses:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      address: {type: string}
