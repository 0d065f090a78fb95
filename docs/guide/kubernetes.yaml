# A cluster of three. kubernetes.md says how to make its Secret, update it and scale it.

# Gives each pod a name in DNS. Pods must find each other before any can be ready.
apiVersion: v1
kind: Service
metadata:
  name: siltmq-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: siltmq}
  ports:
    - {name: cluster, port: 25672, targetPort: cluster}
    - {name: metrics, port: 15692, targetPort: metrics}
---
# For clients: the ready pods. One with a disk or memory alarm is among them, so
# that consumers can connect and end the alarm.
apiVersion: v1
kind: Service
metadata:
  name: siltmq
spec:
  selector: {app.kubernetes.io/name: siltmq}
  ports:
    - {name: amqp, port: 5672, targetPort: amqp}
---
# For the UI and the API: all pods, since an operator needs them most when none is
# ready. A browser's login holds only on the pod that took it.
apiVersion: v1
kind: Service
metadata:
  name: siltmq-ui
spec:
  publishNotReadyAddresses: true
  sessionAffinity: ClientIP
  selector: {app.kubernetes.io/name: siltmq}
  ports:
    - {name: http, port: 15672, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: siltmq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: siltmq}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: siltmq
spec:
  replicas: 3 # and SILTMQ_CLUSTER_SIZE below
  serviceName: siltmq-nodes
  # No pod is ready without a majority, so starting them one by one would never end.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  # Lets a pod's replicas catch up before the next pod stops.
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: siltmq}
  template:
    metadata:
      labels: {app.kubernetes.io/name: siltmq}
    spec:
      # Time for preStop, and a minute for the stop itself.
      terminationGracePeriodSeconds: 360
      automountServiceAccountToken: false
      # These would be variables named SILTMQ_..., like the settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: siltmq}
      containers:
        - name: siltmq
          image: registry.example/siltmq:0.2
          args: [serve]
          env:
            - name: SILTMQ_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # The last dot keeps the resolver from trying its search domains.
            - {name: SILTMQ_CLUSTER_DNS, value: "siltmq-nodes.$(NAMESPACE).svc.cluster.local."}
            - {name: SILTMQ_CLUSTER_SIZE, value: "3"}
            - {name: SILTMQ_CLUSTER_SECRET_FILE, value: /etc/siltmq/secret/cluster-secret}
            - {name: SILTMQ_CLUSTER_ACCEPTED_SECRET_FILE, value: /etc/siltmq/secret/accepted-secret}
            # Below the volume's root, which belongs to root.
            - {name: SILTMQ_DATA_DIR, value: /var/lib/siltmq/data}
            - {name: SILTMQ_AMQP_LISTEN, value: "5672"}
            - {name: SILTMQ_HTTP_LISTEN, value: "15672"}
            - {name: SILTMQ_METRICS_LISTEN, value: "15692"}
            - {name: SILTMQ_DISK_FREE_LIMIT, value: 64MiB}
            - {name: SILTMQ_DEFAULT_USER, value: admin}
            - name: SILTMQ_DEFAULT_PASS
              valueFrom: {secretKeyRef: {name: siltmq, key: admin-password}}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: metrics, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          # A node is live while it recovers or waits for its peers, however long that takes.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # SIGTERM follows, on which the node hands its leaders over. There is
            # no "ctl drain" here, since that would outlast the restart.
            preStop:
              exec:
                command: [/usr/bin/siltmq, ctl, await_online_quorum_plus_one, --timeout, "300"]
          # The node takes its memory budget from the limit.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/siltmq}
            - {name: secret, mountPath: /etc/siltmq/secret, readOnly: true}
      volumes:
        - name: secret
          secret:
            secretName: siltmq
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
