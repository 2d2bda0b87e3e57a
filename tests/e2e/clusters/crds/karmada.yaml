# Karmada's Cluster, with only the fields that the tests set. Karmada itself serves this resource
# from an aggregated API server, which a client can't tell from a CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.karmada.io
spec:
  group: cluster.karmada.io
  scope: Cluster
  names: {kind: Cluster, plural: clusters}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [syncMode]
              properties:
                syncMode: {type: string, enum: [Push, Pull]}
                apiEndpoint: {type: string}
                secretRef:
                  type: object
                  properties:
                    namespace: {type: string}
                    name: {type: string}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
