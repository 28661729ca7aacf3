# Four pods, a shard each. A pod that is restarted skips what its shard has completed.
# The volume holds tasks.jsonl and the checkouts that it names, and gets the results in out/.
apiVersion: batch/v1
kind: Job
metadata:
  name: synapse-batch
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      hostUsers: false  # Kubernetes grants the unmasked /proc only inside a user namespace.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: synapse
          image: registry.example.com/your-org/synapse:latest
          workingDir: /data
          command:
            - sh
            - -c
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              exec synapse batch tasks.jsonl --shard "$shard/4" --jobs 8 --permission-mode auto \
                --strict --check "sh test.sh" --out "out/shard-$shard.jsonl"
          envFrom:
            - secretRef:
                name: synapse-keys
          # Bubblewrap needs the two unconfined profiles, to make user namespaces. It also starts
          # without procMount and hostUsers, but commands then have no /proc/self.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            procMount: Unmasked
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: synapse-batch
