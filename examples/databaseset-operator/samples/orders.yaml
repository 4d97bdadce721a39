apiVersion: demo.example.com/v1alpha1
kind: DatabaseSet
metadata:
  name: orders
spec:
  image: postgres:17
  replicas: 3
  resources:
    requests:
      cpu: 500m
      memory: 1Gi
  volumeClaimTemplates:
    - metadata:
        name: data
        labels:
          backup: nightly
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
