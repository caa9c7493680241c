# Written by `make generate`. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overloadmodels.trimtab.dev
spec:
  group: trimtab.dev
  scope: Cluster
  names:
    kind: OverloadModel
    plural: overloadmodels
    singular: overloadmodel
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Healthy
      type: number
      jsonPath: .spec.classifier.classes[0].count
    - name: Overloaded
      type: number
      jsonPath: .spec.classifier.classes[1].count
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
            description: What overload has taught. Delete it to start learning afresh.
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
