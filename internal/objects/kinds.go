package objects

import (
	"slices"
	"strings"
)

// Kind is a kind of object that is known to hold pod templates.
type Kind struct {
	Group, Name, Resource string
	// ScalePath is the field that the scale subresource sets. It is nil for a kind that has none.
	ScalePath []string
	find      func(l *templateList, object place)
}

var specReplicas = []string{"spec", "replicas"}

func workerReplicas(framework string) []string {
	return []string{"spec", framework + "ReplicaSpecs", "Worker", "replicas"}
}

// Kinds returns Kubernetes' own workload kinds and all that Kueue integrates. The chart registers the webhook for them.
func Kinds() []Kind { return slices.Clone(kinds) }

var kinds = []Kind{
	{"", "Pod", "pods", nil, func(l *templateList, pod place) { l.add(pod, 1) }},
	{"", "PodTemplate", "podtemplates", nil, func(l *templateList, o place) { l.add(o.at("template"), unknownCount) }},
	{"", "ReplicationController", "replicationcontrollers", specReplicas, (*templateList).addReplicated},
	{"apps", "DaemonSet", "daemonsets", nil, func(l *templateList, o place) { l.add(o.at("spec", "template"), unknownCount) }},
	{"apps", "Deployment", "deployments", specReplicas, (*templateList).addReplicated},
	{"apps", "ReplicaSet", "replicasets", specReplicas, (*templateList).addReplicated},
	{"apps", "StatefulSet", "statefulsets", specReplicas, (*templateList).addReplicated},
	{"batch", "CronJob", "cronjobs", nil, func(l *templateList, o place) { l.addJob(o.at("spec", "jobTemplate"), 1) }},
	{"batch", "Job", "jobs", nil, func(l *templateList, job place) { l.addJob(job, 1) }},
	{"jobset.x-k8s.io", "JobSet", "jobsets", nil, (*templateList).addJobSet},
	{"kubeflow.org", "JAXJob", "jaxjobs", workerReplicas("jax"), (*templateList).addKubeflow},
	{"kubeflow.org", "MPIJob", "mpijobs", nil, (*templateList).addKubeflow},
	{"kubeflow.org", "PaddleJob", "paddlejobs", workerReplicas("paddle"), (*templateList).addKubeflow},
	{"kubeflow.org", "PyTorchJob", "pytorchjobs", workerReplicas("pytorch"), (*templateList).addKubeflow},
	{"kubeflow.org", "TFJob", "tfjobs", nil, (*templateList).addKubeflow},
	{"kubeflow.org", "XGBoostJob", "xgboostjobs", nil, (*templateList).addKubeflow},
	{"kueue.x-k8s.io", "Workload", "workloads", nil, (*templateList).addWorkload},
	{"leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", specReplicas, (*templateList).addLeaderWorkers},
	{"ray.io", "RayCluster", "rayclusters", nil, func(l *templateList, o place) { l.addRay(o.at("spec")) }},
	{"ray.io", "RayJob", "rayjobs", nil, (*templateList).addRayJob},
	{"ray.io", "RayService", "rayservices", nil, func(l *templateList, o place) { l.addRay(o.at("spec", "rayClusterConfig")) }},
	{"sparkoperator.k8s.io", "SparkApplication", "sparkapplications", nil, (*templateList).addSpark},
	{trainerGroup, "ClusterTrainingRuntime", "clustertrainingruntimes", nil, (*templateList).addRuntime},
	{trainerGroup, "TrainJob", "trainjobs", nil, (*templateList).addTrainJob},
	{trainerGroup, "TrainingRuntime", "trainingruntimes", nil, (*templateList).addRuntime},
	{"workload.codeflare.dev", "AppWrapper", "appwrappers", nil, (*templateList).addAppWrapper},
}

// KindOf returns the zero Kind for an object of a kind that is not known to hold pod templates.
func KindOf(object map[string]any) Kind {
	group, name, _ := strings.Cut(groupKind(object), "/")
	if i := slices.IndexFunc(kinds, func(k Kind) bool { return k.Name == name && k.Group == group }); i >= 0 {
		return kinds[i]
	}
	return Kind{}
}
