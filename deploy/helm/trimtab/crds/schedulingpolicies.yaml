# Written by `make generate`. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.trimtab.dev
spec:
  group: trimtab.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Measured
      type: string
      jsonPath: .status.conditions[?(@.type=="UsageMeasured")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            description: How Trimtab schedules.
            x-kubernetes-preserve-unknown-fields: true
            properties:
              mode:
                type: string
                description: In `shadow`, Trimtab scores and records but changes nothing.
                enum:
                - active
                - shadow
              placement:
                type: object
                description: How nodes are ranked for a pod.
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  loadLimit:
                    type: number
                    description: The share of a node's capacity, on any axis, that expected load should stay under.
                    minimum: 0.1
                    maximum: 2
                  cosineWeight:
                    type: number
                    description: How much the match with a node's unused vector counts beside the risk of overload.
                    minimum: 0
                    maximum: 100
                  samplePods:
                    type: integer
                    description: Pods to measure before a profile fully replaces requests. Ten minutes of one pod
                      count as another.
                    minimum: 1
                    maximum: 1000
              usage:
                type: object
                description: How measurements are taken and how long they hold.
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  intervalSeconds:
                    type: number
                    description: Time between readings.
                    minimum: 0.1
                    maximum: 3600
                  maxAgeSeconds:
                    type: number
                    description: A node whose last reading is older than this is judged by requests.
                    minimum: 1
                    maximum: 86400
                  settleSeconds:
                    type: number
                    description: A pod younger than this is charged its expected usage, even if a reading shows
                      less.
                    minimum: 0
                    maximum: 3600
              capacity:
                type: object
                description: What a node can carry where Kubernetes declares nothing. Node annotations come first.
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  disk:
                    description: Bytes per second, read and written together.
                    x-kubernetes-int-or-string: true
                  network:
                    description: Bytes per second, received and sent together.
                    x-kubernetes-int-or-string: true
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
