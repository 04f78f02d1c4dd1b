package nrt_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
)

// A node with two zones of four CPUs is accounted for and published. Its object then tells any client what still fits.
func Example() {
	reading := &nrt.Reading{
		Node:    "worker-1",
		Kubelet: nrt.Kubelet{TopologyPolicy: "single-numa-node", TopologyScope: "container", CPUPolicy: "static", MemoryPolicy: "None"},
		Machine: hardware.Machine{Zones: []hardware.Zone{{KernelID: 0, CPUs: []int{0, 1, 2, 3}}, {KernelID: 1, CPUs: []int{4, 5, 6, 7}}}},
	}
	object, _ := nrt.Build(reading, nrt.Account(reading), nrt.Terms{})

	room, err := nrt.ReadRoom(object)
	if err != nil {
		fmt.Println(err)
		return
	}
	podWith := func(cpus string) *corev1.Pod {
		limits := corev1.ResourceList{"cpu": resource.MustParse(cpus), "memory": resource.MustParse("1Gi")}
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Limits: limits}}}}}
	}
	fit := room.Fit(podWith("6"), nil)
	fmt.Println(fit.Verdict, "with", fit.Reason)
	fmt.Println(fit.Remedies()[0])

	filling, _ := room.Fill(podWith("3"), nil, 10)
	fmt.Println(filling.Pods, "pods of 3 CPUs fit:", filling.Zones)
	// Output:
	// does not fit with TopologyAffinityError
	// change cpu of container main from 6 to 4
	// 2 pods of 3 CPUs fit: map[node-0:1 node-1:1]
}
