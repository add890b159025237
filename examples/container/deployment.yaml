# Three replicas of the image beside this file, with a bucket as their store. NOT RUN: no cluster has seen this file.
#
#   kubectl create secret generic mcp-trace --from-literal=session-key="$(openssl rand -hex 32)"
#   kubectl apply --filename examples/container/deployment.yaml
#   kubectl port-forward deployment/game-server 8000
apiVersion: v1
kind: ServiceAccount
metadata:
  # Give it a role that may write, read and list below the bucket's prefix.
  name: game-server
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: game-server
spec:
  replicas: 3
  selector:
    matchLabels:
      app: game-server
  template:
    metadata:
      labels:
        app: game-server
    spec:
      serviceAccountName: game-server
      # Longer than the server's 5 seconds for its calls and the flush's 20 together. Then all is killed.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: server
          image: game-server
          imagePullPolicy: IfNotPresent
          ports:
            - containerPort: 8000
          env:
            - name: OTEL_SERVICE_NAME
              value: game-server
            - name: MCP_TRACE_UPLOAD
              value: s3://BUCKET/PREFIX
            - name: AWS_REGION
              value: eu-west-1
            # With one key, the replicas give a caller the same session.
            - name: MCP_TRACE_SESSION_KEY
              valueFrom:
                secretKeyRef:
                  name: mcp-trace
                  key: session-key
            # A timeline then says in which pod each writer ran.
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: k8s.pod.name=$(POD)
          volumeMounts:
            - name: store
              mountPath: /var/lib/mcp-trace
      volumes:
        # It outlives a container that is killed whole, as for its memory. The restarted one delivers what was left.
        - name: store
          emptyDir:
            sizeLimit: 4Gi
