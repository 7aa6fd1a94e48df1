# A Dask cluster and one melprep job:
#   kubectl create configmap melprep-job --from-file=job.toml     (its inputs and output are s3:// URLs)
#   kubectl create secret generic melprep-s3 --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f kubernetes.yaml
# Set `image` to one in which melprep is installed with its `s3` extra.
#
# Tested as far as parsing. It has not been run on Kubernetes; the three commands are tested on one machine.
apiVersion: v1
kind: Service
metadata: {name: melprep-scheduler}
spec:
  selector: {app: melprep, role: scheduler}
  ports: [{port: 8786}]
---
# A Dask scheduler runs whatever it is sent, so only this job's pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: melprep}
spec:
  podSelector: {matchLabels: {app: melprep}}
  ingress: [{from: [{podSelector: {matchLabels: {app: melprep}}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: melprep-scheduler}
spec:
  selector: {matchLabels: {app: melprep, role: scheduler}}
  template:
    metadata: {labels: {app: melprep, role: scheduler}}
    spec:
      containers:
        - {name: scheduler, image: melprep, command: [dask, scheduler, --no-dashboard]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: melprep-workers}
spec:
  replicas: 16
  selector: {matchLabels: {app: melprep, role: worker}}
  template:
    metadata: {labels: {app: melprep, role: worker}}
    spec:
      containers:
        - name: worker
          image: melprep
          command: [dask, worker, "tcp://melprep-scheduler:8786", --nthreads, "8", --no-dashboard]
          envFrom: [{secretRef: {name: melprep-s3}}]
          resources: {requests: {cpu: "8", memory: 5Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: melprep}
spec:
  backoffLimit: 20  # a restart resumes
  podFailurePolicy:  # wrong usage and too many rejects do not pass by trying again
    rules: [{action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}]
  template:
    metadata: {labels: {app: melprep, role: driver}}
    spec:
      restartPolicy: Never
      containers:
        - name: driver
          image: melprep
          command: [dask-submit, "tcp://melprep-scheduler:8786", /job/job.toml]
          envFrom: [{secretRef: {name: melprep-s3}}]
          volumeMounts: [{name: job, mountPath: /job}]
      volumes: [{name: job, configMap: {name: melprep-job}}]
