# Written by `make generate`. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iterationmodels.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: IterationModel
    plural: iterationmodels
    singular: iterationmodel
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Workload
      type: string
      jsonPath: .spec.workload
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
            description: How a workload's iterations have gone. Delete it to start afresh.
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
