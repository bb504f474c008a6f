# An application with the sidecar in its pod, for Kubernetes 1.29 or newer.
# Replace the two images. The sidecar's needs only the evenkeel binary and, for
# a cluster with TLS, its authorities' certificates. Then give it the cluster:
#
#   kubectl create secret generic kafka-client --from-file=client.properties
#
# A StatefulSet gives each pod its spool back. An emptyDir would be deleted with
# its pod, and with it records that the application was told are safe. Before
# you scale down, see that evenkeel_producer_spooled_records is 0.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      terminationGracePeriodSeconds: 60 # the application stops first, and the sidecar takes up to 20 s more
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        # restartPolicy makes it start before the application, and stop after it.
        - name: evenkeel
          restartPolicy: Always
          image: example.com/evenkeel:VERSION
          command: [/evenkeel, sidecar]
          args:
            - --config=/etc/evenkeel/client.properties
            - --listen=9093 # on loopback, which only this pod can reach
            - --spool=/var/lib/evenkeel/spool
            - --spool-size=4GiB
            - --metrics=0.0.0.0:9464
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/evenkeel}
            - {name: kafka-client, mountPath: /etc/evenkeel, readOnly: true}
      containers:
        - name: shop
          image: example.com/shop:VERSION
          env:
            - {name: SPRING_KAFKA_PRODUCER_BOOTSTRAPSERVERS, value: "127.0.0.1:9093"}
      volumes:
        - name: kafka-client
          secret: {secretName: kafka-client}
  volumeClaimTemplates:
    - metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
