# Written by `make generate`. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runtimemodels.trimtab.dev
spec:
  group: trimtab.dev
  scope: Cluster
  names:
    kind: RunTimeModel
    plural: runtimemodels
    singular: runtimemodel
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            description: How long queued Jobs have run. Delete it to start learning afresh.
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
