package policies

// PodSet is one pod template in an object.
type PodSet struct {
	Path        string            `json:"path"`
	Count       *int64            `json:"count,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	TAS         *TAS              `json:"tas,omitempty"`
}

// Context holds the objects related to the one being judged.
type Context struct {
	Topologies []map[string]any `json:"topologies,omitempty"`
}

// TAS holds what Go decodes from a pod's topology annotations.
type TAS struct{}

// decodeTAS returns nil if the annotations hold nothing to decode.
func decodeTAS(map[string]string) *TAS { return nil }
