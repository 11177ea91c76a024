# Set the image and the two claims, then: kubectl apply -f launchers/kuberay/rayjob.yaml
# The driver runs in the head pod, which alone mounts the store. `datasets` also holds Hugging Face's cache.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sdgbench
spec:
  entrypoint: >-
    sdgbench run full-grid --data /datasets --store /store/sdgbench-store
    --address auto --autoscale --device cuda --cpus-per-trial 8
  backoffLimit: 10 # each new attempt goes on from the store
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token} # Ray starts only with a token, which KubeRay then makes and hands to every pod
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # no trials beside the driver
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: sdgbench
              env:
                - {name: HF_HOME, value: /datasets/huggingface}
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "60"} # time to stop in good order; Ray's default is 3
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: datasets, mountPath: /datasets, readOnly: true}
                - {name: store, mountPath: /store}
          volumes:
            - {name: datasets, persistentVolumeClaim: {claimName: datasets}}
            - {name: store, persistentVolumeClaim: {claimName: sdgbench-store}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: sdgbench
                env:
                  - {name: HF_HOME, value: /datasets/huggingface}
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: datasets, mountPath: /datasets, readOnly: true}
            volumes:
              - {name: datasets, persistentVolumeClaim: {claimName: datasets}}
