# Written by `make generate`. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadprofiles.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: WorkloadProfile
    plural: workloadprofiles
    singular: workloadprofile
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cores
      type: number
      jsonPath: .spec.usage.cpu.mean
    - name: Memory-Bytes
      type: number
      jsonPath: .spec.usage.memory.mean
    - name: Disk-B/s
      type: number
      jsonPath: .spec.usage.disk.mean
    - name: Network-B/s
      type: number
      jsonPath: .spec.usage.network.mean
    - name: Evidence
      type: number
      jsonPath: .spec.usage.cpu.evidence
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
            description: What one pod of a workload uses. Delete it to start learning afresh.
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
