package input

// Placement is where the kubelet is predicted to put a pod that is being bound.
type Placement struct {
	// Zones are those in which any of the containers gets exclusive CPUs, pinned memory or devices.
	Zones      []string             `json:"zones"`
	Containers []ContainerPlacement `json:"containers"`
}

// ContainerPlacement is the predicted placement of one container.
type ContainerPlacement struct {
	Name string `json:"name"`
	// Zones is empty for a container that holds nothing exclusive.
	Zones []string `json:"zones"`
	// ExclusiveCPUs is how many CPUs of its own it gets.
	ExclusiveCPUs int `json:"exclusiveCPUs"`
	// Devices maps a device plugin's resource name to the number of devices that it gets.
	Devices map[string]int `json:"devices,omitempty"`
}
