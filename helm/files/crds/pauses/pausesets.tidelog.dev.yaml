# Written by "npm run chart".
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pausesets.tidelog.dev
spec:
  group: tidelog.dev
  scope: Cluster
  names:
    kind: PauseSet
    listKind: PauseSetList
    plural: pausesets
    singular: pauseset
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Controllers
          type: string
          jsonPath: .spec.pauses[*].controller
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: What is paused in the Tidelog instance of this name. "tidelog pause" and "tidelog resume" edit it.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                pauses:
                  maxItems: 100
                  type: array
                  items:
                    type: object
                    required:
                      - controller
                      - by
                      - since
                    properties:
                      controller:
                        type: string
                        minLength: 1
                        maxLength: 63
                      namespace:
                        description: Only the keys in this namespace.
                        type: string
                        minLength: 1
                        maxLength: 63
                      key:
                        description: "Only this key: NAMESPACE/NAME or NAME."
                        type: string
                        minLength: 1
                        maxLength: 1024
                      by:
                        type: string
                        maxLength: 500
                      reason:
                        type: string
                        maxLength: 500
                      since:
                        type: string
                        format: date-time
                      until:
                        description: When the pause ends by itself.
                        type: string
                        format: date-time
                resumed:
                  description: Deletes before this time no longer count against the controller's budget.
                  maxItems: 100
                  type: array
                  items:
                    type: object
                    required:
                      - controller
                      - at
                    properties:
                      controller:
                        type: string
                        minLength: 1
                        maxLength: 63
                      at:
                        type: string
                        format: date-time
